// The device's camera, which is on only while its picture is shown.
import { once } from "../core/actions.js";
import { button } from "../core/controls.js";
import { find, h } from "../core/dom.js";
import { state, update } from "../core/store.js";

/** @type {MediaStream | null} */
let stream = null;

function closeCamera() {
  for (const track of stream?.getTracks() ?? []) track.stop();
  stream = null;
}

export const closeCameraIfHidden = () => stream && !find("video") && closeCamera();

const openCamera = () =>
  once("camera", async () => {
    stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } }).catch(() => {
      throw new Error("There is no camera, or the browser may not use it. Choose an image instead.");
    });
  });

/** @param {(file: File) => unknown} take */
function snap(take) {
  const video = /** @type {HTMLVideoElement} */ (find("video"));
  const canvas = Object.assign(document.createElement("canvas"), {
    width: video.videoWidth,
    height: video.videoHeight,
  });
  canvas.getContext("2d")?.drawImage(video, 0, 0);
  canvas.toBlob((blob) => blob && take(new File([blob], "camera.jpg")), "image/jpeg", 0.92);
}

/** Over plain HTTP a page gets no camera, but a phone's picker has one. @param {(file: File) => unknown} take */
export function cameraButtons(take) {
  if (stream) {
    return [
      button("Take the picture", () => snap(take), { class: "primary", disabled: state.working.has("try") }),
      button("Turn the camera off", () => update(void closeCamera())),
    ];
  }
  if (navigator.mediaDevices) return button("Use the camera", openCamera);
  /** @param {{ target: HTMLInputElement & { files: FileList } }} event */
  const onchange = ({ target }) => void take(target.files[0]);
  return [
    button("Use the camera", () => find("input[capture]")?.click()),
    h("input", { key: "camera", type: "file", hidden: true, accept: "image/*", capture: "environment", onchange }),
  ];
}

export const cameraView = () =>
  stream &&
  h("video.camera", {
    autoplay: true,
    playsinline: true,
    "aria-label": "The camera's picture",
    mounted: (video) => Object.assign(video, { muted: true, srcObject: stream }),
  });
