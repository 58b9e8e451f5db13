import { h } from "../lib/dom";
import { duration } from "../lib/format";
import { type Page, numberIn, remember } from "../lib/route";
import { button, choice } from "../widgets/parts";

const SLIDER_STEPS = 1000;
const FADE_NS = 0.7e9;
const SPEEDS = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100, 1000];

/** The replay's clock, with its button, slider and speed. The moment and the speed are in the address. */
export class Controls {
  readonly elements: HTMLElement[];
  now: number;
  private speed: number;
  private lastMs: number | undefined;
  private request = 0;
  private readonly toggle = button("Play", () => this.playOrPause());
  private readonly clock = h("output", "clock");
  private readonly slider = h("input", { type: "range", max: SLIDER_STEPS, "aria-label": "Time" });

  constructor(
    private readonly page: Page,
    private readonly lengthNs: number,
    private readonly onChange: () => void,
  ) {
    this.now = Math.min(numberIn(page, "t") ?? lengthNs, lengthNs);
    // By default a run of any length takes from 5 to 50 seconds.
    const fitting = SPEEDS.find((speed) => lengthNs / speed <= 50e9) ?? 1000;
    this.speed = SPEEDS.find((speed) => speed === numberIn(page, "speed")) ?? fitting;
    const speeds = SPEEDS.map((s): [string, string] => [
      String(s),
      `${duration(s * 1e9)} a second`,
    ]);
    const chooser = choice("Speed", speeds, String(this.speed), (speed) => {
      this.speed = Number(speed);
      remember(page, { speed });
      onChange();
    });
    this.toggle.className = "primary play";
    this.slider.oninput = () => {
      this.moveTo((lengthNs * this.slider.valueAsNumber) / SLIDER_STEPS);
      remember(page, { t: Math.round(this.now) });
    };
    this.elements = [this.toggle, this.slider, this.clock, chooser];
    this.display();
    page.signal.addEventListener("abort", () => cancelAnimationFrame(this.request));
  }

  /** How much of the run passes while an entry's light fades. */
  get fadeNs(): number {
    return FADE_NS * this.speed;
  }

  playOrPause(): void {
    const isPlaying = this.toggle.textContent === "Pause";
    this.toggle.textContent = isPlaying ? "Play" : "Pause";
    if (isPlaying) {
      cancelAnimationFrame(this.request);
      return remember(this.page, { t: Math.round(this.now) });
    }
    if (this.now >= this.lengthNs) this.now = 0;
    this.lastMs = undefined;
    this.request = requestAnimationFrame((ms) => this.tick(ms));
  }

  private tick(ms: number): void {
    // A hidden tab gets no frames, and goes on where it was.
    const passedMs = Math.min(ms - (this.lastMs ?? ms), 250);
    this.lastMs = ms;
    this.moveTo(Math.min(this.now + passedMs * 1e6 * this.speed, this.lengthNs));
    if (this.now >= this.lengthNs) this.playOrPause();
    else this.request = requestAnimationFrame((ms) => this.tick(ms));
  }

  private moveTo(now: number): void {
    this.now = now;
    this.display();
    this.onChange();
  }

  private display(): void {
    this.slider.valueAsNumber = (SLIDER_STEPS * this.now) / (this.lengthNs || 1);
    this.clock.textContent = `${duration(this.now)} of ${duration(this.lengthNs)}`;
    this.slider.ariaValueText = this.clock.textContent;
  }
}
