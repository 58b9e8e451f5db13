/** The bundle keeps this path as it is, so the import must stand in the directory of app.ts. */
export function loadScene(): Promise<typeof import("./scene")> {
  return import("./scene.js");
}
