// A 3D view of a cloud, in plain WebGL 2. It knows nothing of lidar or of reviews.
//
// A cloud has `xyz` (float32 metres, z up), `colours` (RGBA bytes in a uint32 each), `spacing` (the
// usual gap between points) and `marked`: how many of its first points get an outline, which also
// shows through whatever hides them. A marked point whose alpha is 0 goes without. It may have
// `widest`: the most pixels that a point may span.

import { Surface } from "./surface.js";

const TAN_HALF_FIELD = 0.3;
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

const POINT_VERTEX = `
layout(location = 0) in vec3 position;
layout(location = 1) in vec4 colour;
uniform mat3 axes;
uniform vec3 eye;
uniform vec2 lens;
uniform vec4 sizes; // Pixels across at a depth of 1, the fewest, the most, and those to add.
uniform float reach, isOutline;
out vec4 paint;
void main() {
  vec3 seen = (position - eye) * axes;
  bool isShown = seen.z > 0.05 && (isOutline == 0.0 || colour.a > 0.0);
  // Depth is stored as its logarithm, which is what the shading compares.
  float depth = log2(max(seen.z, 0.05) / reach) / 12.0;
  gl_Position = isShown ? vec4(seen.xy * lens / seen.z, depth, 1) : vec4(2, 2, 2, 1);
  gl_PointSize = clamp(sizes.x / seen.z, sizes.y, sizes.z) + sizes.w;
  paint = vec4(colour.rgb, 1.0 - isOutline);
}`;
const POINT_FRAGMENT = `
in vec4 paint;
out vec4 pixel;
void main() {
  if (length(gl_PointCoord - 0.5) > 0.53) discard;
  pixel = paint;
}`;
const SCREEN_VERTEX = `
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;
// Eye-dome lighting: a pixel darkens as its neighbours lie nearer than it does.
const SHADE_FRAGMENT = `
uniform sampler2D colours, depths;
uniform vec3 outline;
uniform int radius;
out vec4 pixel;
float depthAt(ivec2 at) { return texelFetch(depths, clamp(at, ivec2(0), textureSize(depths, 0) - 1), 0).r; }
float alphaAt(ivec2 at) { return texelFetch(colours, at, 0).a; }
void main() {
  ivec2 at = ivec2(gl_FragCoord.xy), across = ivec2(radius, 0);
  vec4 paint = texelFetch(colours, at, 0);
  float own = depthAt(at);
  vec4 around = vec4(depthAt(at + across), depthAt(at - across), depthAt(at + across.yx), depthAt(at - across.yx));
  float hidden = dot(min(max(own - around, 0.0) * 24.0, 0.014), vec4(own < 1.0 ? 20.0 : 4.0));
  float tint = 0.0;
  if (paint.a < 0.5) {
    // Strong at its edges, and faint where it only shows through.
    float edge = alphaAt(at + across) + alphaAt(at - across) + alphaAt(at + across.yx) + alphaAt(at - across.yx);
    tint = edge > 0.0 ? 0.75 : 0.3;
  }
  pixel = vec4(mix(paint.rgb * exp(-hidden), outline, tint), 1);
}`;

export class Viewer {
  cloud = null;
  isOutlined = true;
  hasCompass = true;
  // Hooks: one may change the cloud; one draws over it; the last is `Surface`'s.
  beforeDraw = () => {};
  annotate = () => {};
  lasso = () => null;

  // Returns null where the browser has no WebGL 2.
  static open(pane, outline) {
    const gl = document.createElement("canvas").getContext("webgl2", { antialias: false, depth: false, alpha: false });
    return gl && new Viewer(pane, gl, outline);
  }

  constructor(pane, gl, outline) {
    Object.assign(this, { gl, outline });
    pane.append(gl.canvas);
    this.surface = new Surface(pane, this);
    this.#prepare();
    gl.canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    gl.canvas.addEventListener("webglcontextrestored", () => {
      this.#prepare();
      if (this.cloud) this.show(this.cloud);
    });
  }

  show(cloud) {
    this.cloud = cloud;
    this.#upload(0, cloud.xyz);
    this.recolour();
  }

  recolour() {
    this.#upload(1, this.cloud.colours);
    this.surface.redraw();
  }

  // Look at `target` along `heading`, `pitch` below level (both in degrees), with `halfWidth` and
  // `halfHeight` metres around it in sight, and every marked point.
  look({ target, heading, pitch, halfWidth, halfHeight }) {
    const aspect = this.surface.width / this.surface.height || 1;
    const distance = Math.max(halfWidth / aspect, halfHeight) / TAN_HALF_FIELD;
    this.camera = { target: [...target], heading, pitch, distance };
    const [{ right, up, forward }, { xyz, marked }] = [this.#frame(), this.cloud];
    for (let i = 0; i < marked; i += Math.ceil(marked / 2000)) {
      const offset = target.map((value, axis) => xyz[3 * i + axis] - value);
      const aside = Math.max(Math.abs(dot(offset, right)) / aspect, Math.abs(dot(offset, up)));
      this.camera.distance = Math.max(this.camera.distance, (1.2 * aside) / TAN_HALF_FIELD - dot(offset, forward));
    }
    this.surface.redraw();
  }

  drag(dx, dy, { button, ctrlKey, metaKey }) {
    if (!this.cloud) return;
    const { camera } = this;
    if (button || ctrlKey || metaKey) return this.#slide(-dx, -dy);
    camera.heading += dx * 0.35;
    camera.pitch = Math.max(-30, Math.min(90, camera.pitch + dy * 0.35));
  }

  zoom(factor, x, y) {
    if (!this.cloud) return;
    const distance = Math.max(0.5, Math.min(20_000, this.camera.distance * factor));
    const share = 1 - distance / this.camera.distance;
    this.#slide((x - this.surface.width / 2) * share, (y - this.surface.height / 2) * share);
    this.camera.distance = distance;
  }

  get eye() {
    return this.#frame().eye;
  }

  // A function from metres to the pane's pixels. What lies behind the eye comes out as NaN.
  projector() {
    const { right, up, forward, eye } = this.#frame();
    const { width, height } = this.surface;
    return (x, y, z) => {
      const offset = [x - eye[0], y - eye[1], z - eye[2]];
      const depth = dot(offset, forward);
      const scale = depth > 0 ? height / 2 / TAN_HALF_FIELD / depth : NaN;
      return [width / 2 + dot(offset, right) * scale, height / 2 - dot(offset, up) * scale];
    };
  }

  draw() {
    if (!this.cloud) return;
    this.beforeDraw();
    this.#fitTargets();
    this.#drawPoints();
    this.#shade();
    if (this.hasCompass) this.#drawCompass();
    this.annotate(this.surface, this.projector());
  }

  #frame() {
    const { target, distance } = this.camera;
    const [heading, pitch] = [this.camera.heading, this.camera.pitch].map((degrees) => (degrees * Math.PI) / 180);
    const [east, north, level, down] = [Math.sin(heading), Math.cos(heading), Math.cos(pitch), Math.sin(pitch)];
    const forward = [east * level, north * level, -down];
    const eye = target.map((value, axis) => value - forward[axis] * distance);
    return { right: [north, -east, 0], up: [east * down, north * down, level], forward, eye };
  }

  #slide(dx, dy) {
    const { right, up } = this.#frame();
    const perPixel = (2 * TAN_HALF_FIELD * this.camera.distance) / this.surface.height;
    this.camera.target = this.camera.target.map((value, axis) => value + (right[axis] * dx - up[axis] * dy) * perPixel);
  }

  #prepare() {
    const { gl } = this;
    this.points = program(gl, POINT_VERTEX, POINT_FRAGMENT);
    this.shading = program(gl, SCREEN_VERTEX, SHADE_FRAGMENT);
    this.attributes = gl.createVertexArray();
    gl.bindVertexArray(this.attributes);
    this.buffers = [[3, gl.FLOAT, false], [4, gl.UNSIGNED_BYTE, true]].map((layout, index) => {
      const buffer = gl.createBuffer();
      gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
      gl.enableVertexAttribArray(index);
      gl.vertexAttribPointer(index, ...layout, 0, 0);
      return buffer;
    });
    [this.framebuffer, this.textures] = [gl.createFramebuffer(), []];
  }

  #upload(index, values) {
    const { gl } = this;
    gl.bindBuffer(gl.ARRAY_BUFFER, this.buffers[index]);
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.DYNAMIC_DRAW);
  }

  #fitTargets() {
    const { gl } = this;
    const { width, height } = this.surface.canvas;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.framebuffer);
    if (this.textures.length && gl.canvas.width === width && gl.canvas.height === height) return;
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    for (const texture of this.textures) gl.deleteTexture(texture);
    const kinds = [[gl.RGBA8, gl.COLOR_ATTACHMENT0], [gl.DEPTH_COMPONENT32F, gl.DEPTH_ATTACHMENT]];
    this.textures = kinds.map(([format, attachment], unit) => {
      const texture = gl.createTexture();
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, height);
      for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, texture, 0);
      return texture;
    });
  }

  #drawPoints() {
    const { gl, cloud } = this;
    const { width, height, ratio } = this.surface;
    const { right, up, forward, eye } = this.#frame();
    const uniform = this.points();
    gl.bindVertexArray(this.attributes);
    gl.clearColor(0.965, 0.969, 0.973, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix3fv(uniform("axes"), false, [...right, ...up, ...forward]);
    gl.uniform3fv(uniform("eye"), eye);
    gl.uniform2f(uniform("lens"), height / width / TAN_HALF_FIELD, 1 / TAN_HALF_FIELD);
    gl.uniform1f(uniform("reach"), this.camera.distance);
    const pass = (first, count, fewest, extra, isOutline) => {
      const sizes = [(cloud.spacing * height) / 2 / TAN_HALF_FIELD, fewest, cloud.widest ?? 7, extra];
      gl.uniform4fv(uniform("sizes"), sizes.map((pixels) => pixels * ratio));
      gl.uniform1f(uniform("isOutline"), isOutline);
      // An outline only marks the alpha channel, for the shading to tint.
      gl.colorMask(!isOutline, !isOutline, !isOutline, true);
      gl[isOutline ? "disable" : "enable"](gl.DEPTH_TEST);
      gl.drawArrays(gl.POINTS, first, count);
    };
    pass(cloud.marked, cloud.colours.length - cloud.marked, 2, 0, 0);
    if (this.isOutlined) pass(0, cloud.marked, 3, 4, 1);
    pass(0, cloud.marked, 3, 0.5, 0);
  }

  #shade() {
    const { gl } = this;
    const uniform = this.shading();
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.bindVertexArray(null);
    gl.uniform1i(uniform("depths"), 1);
    gl.uniform1i(uniform("radius"), Math.round(this.surface.ratio));
    gl.uniform3fv(uniform("outline"), this.outline.map((byte) => byte / 255));
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  #drawCompass() {
    const { surface } = this;
    const turn = (-this.camera.heading * Math.PI) / 180;
    const at = (angle, radius) => [surface.width - 34 + Math.sin(turn + angle) * radius, surface.height - 34 - Math.cos(turn + angle) * radius];
    surface.polygon([at(0, 13), at(2.6, 12), at(Math.PI, 5), at(-2.6, 12)], "#fff", "#16303d");
    surface.label("N", ...at(0, 22));
  }
}

// Returns a function that puts the program to use, and in turn returns one that finds its uniforms.
function program(gl, ...sources) {
  const linked = gl.createProgram();
  [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((kind, index) => {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, `#version 300 es\nprecision highp float;\nprecision highp sampler2D;${sources[index]}`);
    gl.compileShader(shader);
    gl.attachShader(linked, shader);
  });
  gl.linkProgram(linked);
  const places = {};
  return () => {
    gl.useProgram(linked);
    return (name) => (places[name] ??= gl.getUniformLocation(linked, name));
  };
}
