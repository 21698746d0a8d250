// Opens a microphone, and listens for what would spoil a recording.

const METER_MS = 80;
const FALL = 0.7; // of the meter at each step, so that a short peak can be seen
const SOUND_DB = -50;
const [FIRST_SILENCE_S, LATER_SILENCE_S] = [4, 30];
const JUDGED_STEPS = 30; // with sound in them
// Speech has over -35 dB of its power above 4.5 kHz, and under -60 dB after a telephone's codec.
const NARROW_DB = -45;
// The model listens to the voice itself, so the browser must not clean it up.
const UNTOUCHED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

/** Their names are empty until the browser lets the page record. */
export async function microphones() {
  return ((await navigator.mediaDevices?.enumerateDevices()) ?? []).filter(({ kind, label }) => kind === "audioinput" && label);
}

/** `onSound` gets the peak in dB, and the flaw if there is one: "muted", "silent" or "narrow". */
export async function openMicrophone(deviceId, onSound) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { ...UNTOUCHED, ...(deviceId && { deviceId: { exact: deviceId } }) } });
  const [track] = stream.getAudioTracks();
  const context = new AudioContext();
  const analyser = new AnalyserNode(context, { fftSize: 4096, smoothingTimeConstant: 0 });
  context.createMediaStreamSource(stream).connect(analyser);
  const [samples, spectrum] = [analyser.fftSize, analyser.frequencyBinCount].map((size) => new Float32Array(size));
  const bin = (hertz) => Math.round((hertz * analyser.fftSize) / context.sampleRate);
  const power = (from, to) => spectrum.subarray(bin(from), bin(to)).reduce((sum, decibels) => sum + 10 ** (decibels / 10), 0);
  const bands = []; // the low and the high power of the last steps with sound
  let [peak, silentAt] = [0, performance.now() + 1000 * FIRST_SILENCE_S];

  function flaw() {
    if (track.muted) return "muted";
    if (context.state !== "running") return null; // it hears nothing, whatever is recorded
    if (performance.now() > silentAt) return "silent";
    const [low, high] = [0, 1].map((band) => bands.reduce((sum, step) => sum + step[band], 0));
    return bands.length >= JUDGED_STEPS && 10 * Math.log10(high / low) < NARROW_DB ? "narrow" : null;
  }

  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    const now = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1e-6);
    if (20 * Math.log10(now) > SOUND_DB) {
      silentAt = performance.now() + 1000 * LATER_SILENCE_S;
      analyser.getFloatFrequencyData(spectrum);
      if (bands.push([power(300, 3400), power(4500, 7500)]) > 4 * JUDGED_STEPS) bands.shift();
    }
    peak = Math.max(now, peak * FALL);
    onSound(20 * Math.log10(peak), flaw());
  }, METER_MS);

  function close() {
    clearInterval(timer);
    context.close();
    track.stop();
  }
  return { stream, track, close };
}
