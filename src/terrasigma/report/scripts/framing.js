// Where to put the camera and the section, so that a view's subject is understood at a glance.

const NEAR_METRES = 6;

export function frame({ xyz, subject, bearing }) {
  const [east, north] = [Math.sin, Math.cos].map((part) => part((bearing * Math.PI) / 180));
  const along = (i) => Math.abs(xyz[3 * i] * east + xyz[3 * i + 1] * north);
  const across = (i) => Math.abs(xyz[3 * i] * north - xyz[3 * i + 1] * east);
  let [halfLength, halfWidth, halfHeight] = [0, 0, 0];
  for (let i = 0; i < subject; i++) {
    halfLength = Math.max(halfLength, along(i));
    halfWidth = Math.max(halfWidth, across(i));
    halfHeight = Math.max(halfHeight, Math.abs(xyz[3 * i + 2]));
  }

  const heights = [];
  for (let i = 0; i < xyz.length / 3; i++) {
    if (along(i) < halfLength + NEAR_METRES && across(i) < halfWidth + NEAR_METRES) heights.push(xyz[3 * i + 2]);
  }
  const spacing = Math.sqrt((4 * (halfLength + NEAR_METRES) * (halfWidth + NEAR_METRES)) / heights.length);
  // Stray returns, far above or below, do not set the scale unless they are the subject.
  const stride = 1 + Math.floor(heights.length / 4000);
  const some = Float32Array.from(heights.filter((_, k) => k % stride === 0)).sort();
  const [bottom, top] = [0.005, 0.995].map((share) => some[Math.floor(share * some.length)]);
  const low = Math.min(bottom, -halfHeight) - 0.5;
  // A tall canopy must not shrink the ground under it to a line, so what is above gets limited room.
  const ceiling = (room) => Math.max(Math.min(top, halfHeight + Math.max(room, halfLength / 2)), halfHeight) + 0.5;
  const high = ceiling(12);

  const margin = Math.max(5, Math.min(22, 28 * spacing));
  const reach = halfLength + margin;
  return {
    spacing: Math.min(spacing * 1.2, 1.2),
    low,
    high,
    camera: {
      // Towards the middle of the heights, so that both a wire and the ground below it show.
      target: [0, 0, (low + high) / 4],
      heading: bearing - 90 + 25,
      pitch: 32,
      halfWidth: 1.15 * reach,
      halfHeight: Math.max(0.62 * (high - low), 0.6 * (halfWidth + margin) + 0.25 * halfLength),
    },
    section: {
      bearing,
      thickness: Math.max(0.5, Math.min(8, Math.max(2 * halfWidth, 6 * spacing))),
      halfWidth: reach,
      low,
      high: ceiling(3.5),
    },
  };
}
