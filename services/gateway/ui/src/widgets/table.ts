import { type Child, fill, h } from "../lib/dom";
import { count } from "../lib/format";
import { type Page, remember } from "../lib/route";
import { button } from "./parts";

export interface Column<Row> {
  name: string;
  /** What it is sorted by, and shown as unless there is a `cell`. */
  value: (row: Row) => string | number;
  cell?: (row: Row) => Child;
  kind?: "number" | "code" | "wide";
}

export function numbers<Row>(
  name: string,
  value: (row: Row) => number,
  format: (value: number) => string = count,
): Column<Row> {
  return { name, value, cell: (row) => format(value(row)), kind: "number" };
}

/** Sorted by a click on a column's name. Rows appear a page at a time. */
export class Table<Row> {
  readonly element: HTMLElement;
  private readonly body = h("tbody");
  private readonly footer = h("div", "row");
  private readonly headers: HTMLElement[];
  /** A column's name, after "-" for the greatest first. */
  private order: string;
  private shown: number;

  /** With a `page`, the order is part of the address. */
  constructor(
    private readonly columns: Column<Row>[],
    private rows: Row[] = [],
    private readonly options: { order?: string; pageSize?: number; page?: Page } = {},
  ) {
    this.order = options.page?.settings.get("sort") ?? options.order ?? "";
    this.shown = options.pageSize ?? 100;
    this.headers = columns.map((column) =>
      h(
        "th",
        { class: column.kind, scope: "col" },
        column.name && button(column.name, () => this.sortBy(column)),
      ),
    );
    const table = h("table", "", h("thead", "", h("tr", "", this.headers)), this.body);
    this.element = h("div", "table", table, this.footer);
    this.render();
  }

  set(rows: Row[]): void {
    this.rows = rows;
    this.render();
  }

  private sortBy({ name, kind }: Column<Row>): void {
    const [first, second] = kind === "number" ? [`-${name}`, name] : [name, `-${name}`];
    this.order = this.order === first ? second : first;
    if (this.options.page) remember(this.options.page, { sort: this.order });
    this.render();
  }

  private sorted(): Row[] {
    const sign = this.order.startsWith("-") ? -1 : 1;
    const index = this.columns.findIndex(({ name }) => name === this.order.replace(/^-/, ""));
    const column = this.order ? this.columns[index] : undefined;
    this.headers.forEach((header, i) => {
      header.ariaSort = column && i === index ? (sign < 0 ? "descending" : "ascending") : null;
    });
    if (!column) return this.rows;
    const keyed = this.rows.map((row) => ({ row, key: column.value(row) }));
    keyed.sort((a, b) => sign * (a.key < b.key ? -1 : a.key > b.key ? 1 : 0));
    return keyed.map(({ row }) => row);
  }

  private render(): void {
    const cell = (row: Row, { kind, cell, value }: Column<Row>) =>
      h(
        "td",
        { class: kind, title: kind === "code" || kind === "wide" ? value(row) : undefined },
        cell ? cell(row) : String(value(row)),
      );
    const line = (row: Row) =>
      h(
        "tr",
        "",
        this.columns.map((column) => cell(row, column)),
      );
    fill(this.body, this.sorted().slice(0, this.shown).map(line));
    const more = () => {
      this.shown += 200;
      this.render();
    };
    fill(
      this.footer,
      this.rows.length > this.shown && [
        button("Show more", more),
        h("span", "muted", `${count(this.shown)} of ${count(this.rows.length)}`),
      ],
    );
  }
}
