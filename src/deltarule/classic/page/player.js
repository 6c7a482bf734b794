// The slider and the play button.
const slider = byId("slider"), button = byId("play"), final = run.frames.length - 1, PLAY_MILLISECONDS = 9000;
let chosen = { layer: last, unit: 0 }, panels = [], animation = 0;

function show(index = +slider.value) {
  const frame = run.frames[index];
  slider.value = index;
  slider.ariaValueText = byId("trial").textContent = grouped(frame.trial);
  byId("error").textContent = short(frame.error);
  byId("right").textContent = `${grouped(frame.right)} of ${grouped(run.patterns)}`;
  for (const draw of panels) draw(frame, chosen);
}

function setPlaying(playing) {
  cancelAnimationFrame(animation);
  set(button, { "aria-pressed": playing, "aria-label": playing ? "Pause" : "Play" });
  if (!playing) return;
  const from = +slider.value < final ? +slider.value : 0, began = performance.now();
  const pace = Math.min(250, PLAY_MILLISECONDS / final);
  (function tick() {
    const index = Math.min(final, from + Math.floor((performance.now() - began) / pace));
    if (index !== +slider.value) show(index);
    if (index < final) animation = requestAnimationFrame(tick);
    else setPlaying(false);
  })();
}

function seek(index) {
  setPlaying(false);
  show(index);
}

function layOut() {
  const choose = (layer, unit) => {
    chosen = { layer, unit };
    show();
  };
  panels = [networkPanel(choose), unitPanel(), curvePanel(seek)];
  show();
}

slider.max = final;
slider.value = final;
slider.oninput = () => seek(+slider.value);
button.onclick = () => setPlaying(button.getAttribute("aria-pressed") === "false");
addEventListener("resize", layOut);
layOut();
