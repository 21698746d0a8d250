// Records from the microphone.

const METER_MS = 80;
const FALL = 0.7; // of the meter at each step, so that a short peak can be seen
// The model listens to the voice itself, so the browser must not clean it up.
const UNTOUCHED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/**
 * Starts recording. `onLevel` gets the peak in dB and the seconds so far.
 * Returns `stop`, and `done`: a promise of the recording, which also settles if the microphone is unplugged.
 */
export async function record(onLevel) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: UNTOUCHED });
  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 96000 });
  const context = new AudioContext();
  const analyser = new AnalyserNode(context, { fftSize: 4096 });
  context.createMediaStreamSource(stream).connect(analyser);
  const samples = new Float32Array(analyser.fftSize);
  const started = performance.now();
  let peak = 1e-6;
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), peak * FALL + 1e-6);
    onLevel(20 * Math.log10(peak), (performance.now() - started) / 1000);
  }, METER_MS);
  // A tablet that sleeps stops recording, and the browser lets go of the lock whenever the page is hidden.
  let awake;
  const stayAwake = () => document.hidden || (awake = navigator.wakeLock?.request().catch(() => null));
  document.addEventListener("visibilitychange", stayAwake);
  stayAwake();

  const done = new Promise((resolve) => (recorder.ondataavailable = (event) => resolve(event.data)));
  done.then(async () => {
    clearInterval(timer);
    document.removeEventListener("visibilitychange", stayAwake);
    context.close();
    for (const track of stream.getTracks()) track.stop();
    (await awake)?.release();
  });
  recorder.start(); // in one piece, so that the browser can write an index to seek by
  return { stop: () => recorder.stop(), done };
}
