/** The code map in 3D. It is a bundle of its own, so that no other view waits for three.js. */

import type { Edge } from "protos/trace";
import {
  AmbientLight,
  BoxGeometry,
  BufferGeometry,
  Color,
  DirectionalLight,
  Float32BufferAttribute,
  InstancedMesh,
  LineBasicMaterial,
  LineSegments,
  type Material,
  Matrix4,
  MeshBasicMaterial,
  MeshLambertMaterial,
  PerspectiveCamera,
  QuadraticBezierCurve3,
  Raycaster,
  Scene,
  SphereGeometry,
  Vector2,
  Vector3,
  WebGLRenderer,
} from "three";
import { OrbitControls } from "three/examples/jsm/controls/OrbitControls.js";
import { h } from "./lib/dom";
import { Captions } from "./map/captions";
import { ASPECT, type Building, type Layout } from "./map/layout";
import { type Frame, MAX_PULSES } from "./map/replay";

const CURVE_SEGMENTS = 16;
const TRAIL = 4;

function boxAt(x: number, y: number, z: number, size: [number, number, number]): Matrix4 {
  return new Matrix4().makeScale(...size).setPosition(x, y + size[1] / 2, z);
}

function curveBetween(from: Building, to: Building): QuadraticBezierCurve3 {
  const [start, end] = [from, to].map(({ x, height, z }) => new Vector3(x, height, z)) as [
    Vector3,
    Vector3,
  ];
  const top = start.clone().lerp(end, 0.5);
  top.y = Math.max(start.y, end.y) + 0.6 + 0.22 * start.distanceTo(end);
  return new QuadraticBezierCurve3(start, top, end);
}

export class MapScene {
  readonly element: HTMLElement;
  /** Is given the function that was clicked, or undefined for none. */
  onPick: (index: number | undefined) => void = () => {};
  private readonly renderer: WebGLRenderer;
  private readonly scene = new Scene();
  private readonly camera = new PerspectiveCamera(36, 1, 0.1, 2000);
  private readonly orbit: OrbitControls;
  private readonly grounds: InstancedMesh;
  private readonly buildings: InstancedMesh;
  private readonly pulses: InstancedMesh<SphereGeometry, MeshBasicMaterial>;
  private readonly curves: LineSegments<BufferGeometry, LineBasicMaterial>;
  private readonly captions: Captions;
  private readonly byFunction = new Map<number, Building>();
  private readonly edges: Edge[];
  private colorOf: (name: string) => string = () => "#808080";
  private frame: Frame | undefined;
  private selected: number | undefined;
  private request = 0;

  constructor(
    context: WebGL2RenderingContext,
    private readonly layout: Layout,
    edges: Edge[],
    private readonly stressesEdges: boolean,
  ) {
    const canvas = context.canvas as HTMLCanvasElement;
    this.renderer = new WebGLRenderer({ canvas, context });
    this.captions = new Captions(layout);
    this.element = h(
      "div",
      { class: "scene", tabindex: 0, role: "application" },
      canvas,
      this.captions.element,
    );
    for (const building of layout.buildings)
      this.byFunction.set(building.totals.function_index, building);
    this.edges = edges.filter((edge) => this.curveOf(edge.caller_index, edge.callee_index));
    this.grounds = new InstancedMesh(
      new BoxGeometry(),
      new MeshBasicMaterial(),
      layout.grounds.length,
    );
    this.buildings = new InstancedMesh(
      new BoxGeometry(),
      new MeshLambertMaterial(),
      layout.buildings.length,
    );
    const ball = new SphereGeometry(0.07 + layout.side / 200, 8, 6);
    this.pulses = new InstancedMesh(ball, new MeshBasicMaterial(), MAX_PULSES * TRAIL);
    this.pulses.count = 0;
    this.pulses.frustumCulled = false;
    const ink = new LineBasicMaterial({ vertexColors: true, transparent: true, depthWrite: false });
    this.curves = new LineSegments(new BufferGeometry(), ink);
    this.build();
    this.orbit = new OrbitControls(this.camera, canvas);
    this.orbit.maxPolarAngle = Math.PI / 2.1;
    this.orbit.maxDistance = 6 * layout.side;
    this.orbit.zoomToCursor = true;
    this.orbit.target.set(0, 0.02 * layout.side, 0);
    this.orbit.update();
    this.orbit.listenToKeyEvents(this.element);
    this.orbit.addEventListener("change", () => this.invalidate());
    this.listen(canvas);
  }

  /** Takes the element's size, and the theme's colours by their names. */
  restyle(colorOf: (name: string) => string): void {
    const { clientWidth: width, clientHeight: height } = this.element;
    this.colorOf = colorOf;
    this.renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
    this.renderer.setSize(width, height, false);
    this.camera.aspect = width / (height || 1);
    this.camera.zoom = Math.min(1, this.camera.aspect / (1.15 * ASPECT));
    this.camera.updateProjectionMatrix();
    this.scene.background = this.color("sky");
    this.pulses.material.color = this.color("pulse");
    this.layout.grounds.forEach(({ isModule }, i) =>
      this.grounds.setColorAt(i, this.color(isModule ? "district" : "block")),
    );
    if (this.grounds.instanceColor) this.grounds.instanceColor.needsUpdate = true;
    this.select(this.selected);
  }

  /** A selected function's calls stand out. */
  select(index: number | undefined): void {
    this.selected = index;
    const longest = this.edges[0]?.inclusive_ns || 1;
    const faint = Math.min(0.2, 12 / this.edges.length);
    const [plain, marked] = [this.color("edge"), this.color("pulse")];
    const colors = this.edges.flatMap(({ caller_index, callee_index, inclusive_ns }) => {
      const isMarked = caller_index === index || callee_index === index;
      const strength = faint + (this.stressesEdges ? 0.8 : 0.5) * Math.sqrt(inclusive_ns / longest);
      const rgba = isMarked ? [...marked.toArray(), 1] : [...plain.toArray(), strength];
      return Array.from({ length: 2 * CURVE_SEGMENTS }, () => rgba).flat();
    });
    this.curves.geometry.dispose();
    this.curves.geometry.setAttribute("color", new Float32BufferAttribute(colors, 4));
    this.invalidate();
  }

  show(frame: Frame): void {
    this.frame = frame;
    this.invalidate();
  }

  dispose(): void {
    cancelAnimationFrame(this.request);
    this.request = -1;
    this.orbit.dispose();
    for (const { geometry, material } of [this.grounds, this.buildings, this.pulses, this.curves]) {
      geometry.dispose();
      (material as Material).dispose();
    }
    this.renderer.dispose();
  }

  private color(name: string): Color {
    return new Color(this.colorOf(name));
  }

  private curveOf(caller: number, callee: number): QuadraticBezierCurve3 | undefined {
    const [from, to] = [this.byFunction.get(caller), this.byFunction.get(callee)];
    return from && to && curveBetween(from, to);
  }

  private build(): void {
    const { side, grounds, buildings } = this.layout;
    grounds.forEach(({ x, z, width, depth, isModule }, i) => {
      const box = boxAt(x + width / 2, isModule ? -0.3 : -0.1, z + depth / 2, [
        width,
        isModule ? 0.2 : 0.1,
        depth,
      ]);
      this.grounds.setMatrixAt(i, box);
      this.grounds.setColorAt(i, this.color("block"));
    });
    buildings.forEach(({ x, z, side, height }, i) =>
      this.buildings.setMatrixAt(i, boxAt(x, 0, z, [side, height, side])),
    );
    const points = this.edges.flatMap(({ caller_index, callee_index }) => {
      const along = this.curveOf(caller_index, callee_index)?.getPoints(CURVE_SEGMENTS) ?? [];
      return along.flatMap((point, i) =>
        i === 0 || i === CURVE_SEGMENTS ? [point] : [point, point],
      );
    });
    this.curves.geometry.setFromPoints(points);
    const sun = new DirectionalLight(0xffffff, 1.7);
    sun.position.set(0.5, 1.6, 1);
    const lights = [sun, new AmbientLight(0xffffff, 1.7)];
    this.scene.add(...lights, this.grounds, this.buildings, this.curves, this.pulses);
    this.camera.position.set(0.25 * side, 1.3 * side, 1.5 * side);
  }

  private listen(canvas: HTMLCanvasElement): void {
    let pressed = new Vector2();
    const at = ({ offsetX, offsetY }: MouseEvent) => {
      const ray = new Raycaster();
      const [x, y] = [offsetX / canvas.clientWidth, offsetY / canvas.clientHeight];
      ray.setFromCamera(new Vector2(2 * x - 1, 1 - 2 * y), this.camera);
      return this.layout.buildings[ray.intersectObject(this.buildings)[0]?.instanceId ?? -1];
    };
    canvas.addEventListener("pointerdown", (event) => (pressed = new Vector2(event.x, event.y)));
    canvas.addEventListener("pointermove", (event) => {
      const building = event.buttons ? undefined : at(event);
      canvas.style.cursor = building ? "pointer" : "grab";
      canvas.title = building?.totals.symbol ?? "";
    });
    canvas.addEventListener("click", (event) => {
      if (pressed.distanceTo(new Vector2(event.x, event.y)) < 4)
        this.onPick(at(event)?.totals.function_index);
    });
    this.element.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      const factor = { "+": 0.8, "=": 0.8, "-": 1.25 }[key];
      if (!factor || ctrlKey || metaKey) return;
      this.camera.position.lerpVectors(this.orbit.target, this.camera.position.clone(), factor);
      this.orbit.update();
    });
  }

  /** Nothing is drawn while nothing changes. */
  private invalidate(): void {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      this.paintBuildings();
      this.placePulses();
      this.renderer.render(this.scene, this.camera);
      this.captions.place(this.camera, this.frame, this.selected);
    });
  }

  private paintBuildings(): void {
    const { buildings } = this.layout;
    const longest = buildings.reduce((most, { totals }) => Math.max(most, totals.self_ns), 1);
    const [cold, warm, hot, light, chosen] = ["cold", "warm", "hot", "light", "pulse"].map((name) =>
      this.color(name),
    ) as [Color, Color, Color, Color, Color];
    const color = new Color();
    buildings.forEach(({ totals: { function_index: index } }, i) => {
      const heat = Math.min(Math.sqrt(Math.max(this.frame?.heat[index] ?? 0, 0) / longest), 1);
      if (heat < 0.4) color.lerpColors(cold, warm, heat / 0.4);
      else color.lerpColors(warm, hot, (heat - 0.4) / 0.6);
      color.lerp(light, 0.85 * (this.frame?.light[index] ?? 0));
      this.buildings.setColorAt(i, index === this.selected ? chosen : color);
    });
    if (this.buildings.instanceColor) this.buildings.instanceColor.needsUpdate = true;
  }

  private placePulses(): void {
    const matrix = new Matrix4();
    this.pulses.count = 0;
    for (const { caller, callee, progress } of this.frame?.pulses ?? []) {
      const curve = this.curveOf(caller, callee);
      for (let i = 0; curve && i < TRAIL; i++) {
        const size = 1 - i / TRAIL;
        matrix
          .makeScale(size, size, size)
          .setPosition(curve.getPoint(Math.max(progress - 0.02 * i, 0)));
        this.pulses.setMatrixAt(this.pulses.count++, matrix);
      }
    }
    this.pulses.instanceMatrix.needsUpdate = true;
  }
}
