// The validator and three.js halves of check.py.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import validator from "gltf-validator";
import { chromium } from "playwright-core";

const job = JSON.parse(readFileSync(process.argv[2]));
const { issues } = await validator.validateBytes(new Uint8Array(readFileSync(job.glb)));
console.log(`validator: ${issues.numErrors} errors, ${issues.numWarnings} warnings`);
for (const message of issues.messages.filter((m) => m.severity < 2).slice(0, 10)) console.log(message);
if (issues.numErrors) process.exit(1);

const browser = await chromium.launch({ executablePath: job.chromium, args: ["--enable-unsafe-swiftshader"] });
const page = await browser.newPage({ viewport: { width: 960, height: 540 } });
// Every request is answered from disk, so no server is needed.
await page.route("**/*", (route) => {
  const path = new URL(route.request().url()).pathname;
  const body = `<script type="importmap">{"imports": {"three": "/build/three.module.js"}}</script><body style="margin:0">`;
  if (path === "/") return route.fulfill({ contentType: "text/html", body });
  const library = fileURLToPath(new URL(`node_modules/three${path}`, import.meta.url));
  return route.fulfill({ path: path === "/scene.glb" ? job.glb : library });
});
await page.goto("http://localhost/");
await page.evaluate(async (job) => {
  const THREE = await import("three");
  const { GLTFLoader } = await import("/examples/jsm/loaders/GLTFLoader.js");
  const { scene, animations, cameras } = await new GLTFLoader().loadAsync("/scene.glb");
  const renderer = new THREE.WebGLRenderer({ antialias: true, preserveDrawingBuffer: true });
  renderer.setSize(960, 540);
  document.body.append(renderer.domElement);
  scene.add(new THREE.HemisphereLight(0xffffff, 0x333333, 3));
  const side = new THREE.PerspectiveCamera((job.side_yfov * 180) / Math.PI, 960 / 540);
  side.applyMatrix4(new THREE.Matrix4().set(...job.side.flat()));
  const mixer = new THREE.AnimationMixer(scene);
  const action = mixer.clipAction(animations[0]).setLoop(THREE.LoopOnce);
  action.clampWhenFinished = true;

  window.seek = (time) => {
    action.reset().play();
    mixer.setTime(time);
    scene.updateMatrixWorld(true);
    const meshes = {};
    scene.traverse((mesh) => {
      if (!mesh.isSkinnedMesh) return;
      mesh.computeBoundingSphere();
      meshes[mesh.name] = Array.from({ length: mesh.geometry.attributes.position.count }, (_, index) =>
        mesh.localToWorld(mesh.getVertexPosition(index, new THREE.Vector3())).toArray(),
      );
    });
    return meshes;
  };
  window.draw = (view) => renderer.render(scene, view === "side" ? side : cameras[0]);
}, job);

const frames = [];
for (const time of job.times) frames.push(await page.evaluate((time) => window.seek(time), time));
writeFileSync(`${job.out}/three.json`, JSON.stringify(frames));
await page.evaluate((time) => void window.seek(time), job.times[2]);
for (const view of ["camera", "side"]) {
  await page.evaluate((view) => window.draw(view), view);
  await page.screenshot({ path: `${job.out}/three_${view}.png` });
}
await browser.close();
