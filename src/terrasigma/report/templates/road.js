// Show a photo's cloud in the viewer, from above and behind the camera.

const data = JSON.parse(document.getElementById("points").textContent);
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const xyz = Float32Array.from(new Int16Array(bytesOf(data.xyz).buffer), (value) => value / 100);
const colours = new Uint32Array(xyz.length / 3);
const pane = document.getElementById("pane");
const viewer = Viewer.open(pane, [0, 0, 0]);

function paint() {
  const name = document.querySelector("[name=colour]:checked").value;
  const [values, channels] = [bytesOf(data[name]), new Uint8Array(colours.buffer)];
  const palette = data.palettes[name]?.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
  for (let i = 0; i < colours.length; i++) {
    channels.set(palette ? palette[values[i]] : values.subarray(3 * i, 3 * i + 3), 4 * i);
  }
  viewer.recolour();
}

if (viewer) {
  // The compass points along the cloud's y, which here is not north.
  const label = viewer.surface.label.bind(viewer.surface);
  viewer.surface.label = (_, ...place) => label("ahead", ...place);
  viewer.show({ xyz, colours, spacing: 0.12, marked: 0 });
  viewer.look({ target: [0, 19, 2], heading: 0, pitch: 20, halfWidth: 14, halfHeight: 9 });
  addEventListener("change", paint);
  paint();
} else {
  pane.textContent = "This browser has no WebGL 2. Open cloud.laz instead.";
}
