/** Where each function stands: modules are districts, files their blocks, functions the buildings. */

import type { FunctionTotals } from "protos/trace";

export interface Area {
  x: number;
  z: number;
  width: number;
  depth: number;
}

export interface Ground extends Area {
  name: string;
  isModule: boolean;
}

export interface Building {
  totals: FunctionTotals;
  x: number;
  z: number;
  side: number;
  height: number;
}

export interface Layout {
  /** The map is this deep, ASPECT times as wide, and has the origin at its middle. */
  side: number;
  grounds: Ground[];
  buildings: Building[];
}

export const ASPECT = 2;

type Group = [name: string, functions: FunctionTotals[]];

function groupBy(all: FunctionTotals[], nameOf: (totals: FunctionTotals) => string): Group[] {
  const groups = new Map<string, FunctionTotals[]>();
  for (const totals of all) {
    const name = nameOf(totals);
    if (!groups.get(name)?.push(totals)) groups.set(name, [totals]);
  }
  return [...groups].sort((a, b) => b[1].length - a[1].length || (a[0] < b[0] ? -1 : 1));
}

/** Without debug info, a namespace or a Rust module stands for the file. */
function fileOf({ file, path }: FunctionTotals): string {
  return file || path.slice(0, Math.max(path.lastIndexOf("::"), 0));
}

/** Halves the groups by weight again and again, each time across the longer side. */
function divide(groups: Group[], area: Area, place: (group: Group, area: Area) => void): void {
  if (groups.length <= 1) return groups.forEach((group) => place(group, area));
  const weights = groups.map(([, functions]) => functions.length + 1);
  const whole = weights.reduce((sum, weight) => sum + weight);
  let [taken, weight] = [0, 0];
  do weight += weights[taken++] ?? 0;
  while (taken < groups.length - 1 && weight + (weights[taken] ?? 0) <= whole / 2);
  const [at, size] =
    area.width >= area.depth ? (["x", "width"] as const) : (["z", "depth"] as const);
  const cut = (area[size] * weight) / whole;
  divide(groups.slice(0, taken), { ...area, [size]: cut }, place);
  divide(groups.slice(taken), { ...area, [at]: area[at] + cut, [size]: area[size] - cut }, place);
}

function inset({ x, z, width, depth }: Area, most: number): Area {
  const by = Math.min(most, width / 8, depth / 8);
  return { x: x + by, z: z + by, width: width - 2 * by, depth: depth - 2 * by };
}

export function layOut(functions: FunctionTotals[]): Layout {
  const side = 2.4 * Math.sqrt((functions.length + 4) / ASPECT);
  const layout: Layout = { side, grounds: [], buildings: [] };
  const longest = functions.reduce((most, { self_ns }) => Math.max(most, self_ns), 1);
  const placeFile = ([name, members]: Group, plot: Area) => {
    const area = inset(plot, 0.15 + side / 150);
    layout.grounds.push({ ...area, name, isModule: false });
    const across = Math.max(1, Math.round(Math.sqrt((members.length * area.width) / area.depth)));
    const columns = Math.min(across, members.length);
    const [width, depth] = [area.width / columns, area.depth / Math.ceil(members.length / columns)];
    members.sort((a, b) => a.line - b.line || a.function_index - b.function_index);
    members.forEach((totals, i) =>
      layout.buildings.push({
        totals,
        x: area.x + ((i % columns) + 0.5) * width,
        z: area.z + (Math.floor(i / columns) + 0.5) * depth,
        side: Math.min(0.5 * Math.min(width, depth), 1.1),
        height: 0.2 + (side / 4.5) * Math.sqrt(totals.self_ns / longest),
      }),
    );
  };
  const whole = { x: (-ASPECT * side) / 2, z: -side / 2, width: ASPECT * side, depth: side };
  const modules = groupBy(functions, ({ binary }) => binary);
  divide(modules, whole, ([name, members], district) => {
    const area = inset(district, 0.25);
    layout.grounds.push({ ...area, name, isModule: true });
    divide(groupBy(members, fileOf), inset(area, 0.2), placeFile);
  });
  return layout;
}
