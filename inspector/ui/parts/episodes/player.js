// Plays one episode in the browser. The server sends it in batches, named "curves:N" or "frames:N", when asked.

const AHEAD = 2; // batches that are fetched past the current one while playing
const KEPT = 8; // batches that are kept on each side of it
const LONGEST_TICK_SECONDS = 0.1; // after a hiccup, or in a hidden tab, playback waits and does not skip
const REPORT_MS = 200; // the server hears of a step once the user rests on it
const SMALL_PIXELS = 160;

const players = new WeakMap();

export default function ({ data, parentElement, setStateValue }) {
  if (!players.has(parentElement)) players.set(parentElement, new Player(parentElement));
  const player = players.get(parentElement);
  player.send = (state) => setStateValue("request", state);
  player.receive(data);
  return () => player.stop();
}

class Player {
  constructor(root) {
    this.root = root;
    this.batches = new Map();
    this.find(".play").onclick = () => (this.playing ? this.seek(this.step) : this.play());
    this.find(".slider").oninput = ({ target }) => this.seek(target.valueAsNumber);
    this.find(".typed").onchange = ({ target }) => this.seek(target.value ? target.valueAsNumber : this.step);
    this.find(".typed").onfocus = () => this.playing && this.seek(this.step);
  }

  find = (selector) => this.root.querySelector(selector);

  // Give `parent` a copy of the template for each item. Children are reused, so that no picture flickers.
  fill(parent, template, items, update) {
    while (parent.children.length > items.length) parent.lastChild.remove();
    const model = this.find(`#${template}`).content.querySelector(template === "line" ? "path" : "*");
    items.forEach((item, i) => update(parent.children[i] ?? parent.appendChild(model.cloneNode(true)), item));
  }

  receive(data) {
    if (data.id !== this.data?.id) this.batches.clear();
    if (data.id !== this.data?.id || data.answered === this.pending) this.pending = null;
    if (data.jump !== this.data?.jump) {
      this.stop();
      this.position = this.reported = data.step;
    }
    this.data = data;
    for (const [name, batch] of Object.entries(data.batches)) if (!this.batches.has(name)) this.batches.set(name, batch);
    this.find(".slider").max = this.find(".typed").max = data.length - 1;
    this.find(".play").disabled = data.length === 1;
    this.find(".speed").title = `1× is ${data.rate} steps a second`;
    this.draw();
  }

  get step() {
    return Math.min(Math.floor(this.position), this.data.length - 1);
  }

  // The batches that hold this step, or lie so many batches after it.
  names(step, after = 0) {
    return Object.entries(this.data.sizes)
      .map(([kind, size]) => [kind, Math.floor(step / size) + after, size])
      .filter(([, number, size]) => number * size < this.data.length)
      .map(([kind, number]) => `${kind}:${number}`);
  }

  missing = (step, after) => this.names(step, after).filter((name) => !this.batches.has(name));

  play() {
    if (this.step === this.data.length - 1) this.position = 0;
    let before = performance.now();
    const tick = (now) => {
      const seconds = Math.min(Math.max(now - before, 0) / 1000, LONGEST_TICK_SECONDS);
      const steps = Math.min(seconds * this.data.rate * this.find(".speed").value, ...Object.values(this.data.sizes));
      const [shown, next] = [this.step, Math.min(this.position + steps, this.data.length - 1)];
      before = now;
      if (!this.missing(shown).length && !this.missing(next).length) this.position = next;
      if (this.step === this.data.length - 1) return this.seek(this.step);
      if (this.step !== shown) this.draw();
      this.playing = requestAnimationFrame(tick);
    };
    this.playing = requestAnimationFrame(tick);
    this.draw();
  }

  stop() {
    cancelAnimationFrame(this.playing);
    clearTimeout(this.timer);
    this.playing = null;
  }

  // Pause at this step, and have the server show its values.
  seek(step) {
    this.stop();
    this.position = Math.min(Math.max(Math.round(step), 0), this.data.length - 1);
    this.find(".typed").value = this.step;
    this.timer = setTimeout(() => {
      this.reported = this.step;
      this.request(this.pending ? this.wanted : []);
    }, REPORT_MS);
    this.draw();
  }

  request(wanted) {
    [this.wanted, this.pending] = [wanted, Math.random()];
    this.send({ id: this.data.id, jump: this.data.jump, step: this.reported, wanted, number: this.pending });
  }

  // Ask for the nearest missing batches, one request at a time, and forget those that are far away.
  prefetch() {
    for (const name of this.batches.keys()) {
      const [kind, number] = name.split(":");
      if (Math.abs(number - this.step / this.data.sizes[kind]) > KEPT) this.batches.delete(name);
    }
    for (let after = 0; !this.pending && after <= (this.playing ? AHEAD : 1); after++) {
      if (this.missing(this.step, after).length) this.request(this.missing(this.step, after));
    }
  }

  draw() {
    const { step } = this;
    const waiting = this.missing(step).length > 0;
    this.find(".player").classList.toggle("waiting", waiting);
    this.find(".player").classList.toggle("playing", Boolean(this.playing));
    this.find(".play").textContent = this.playing ? "Pause" : "Play";
    this.find(".slider").value = step;
    if (this.root.activeElement !== this.find(".typed")) this.find(".typed").value = step;
    if (!waiting) {
      const { curves, frames } = Object.fromEntries(this.names(step).map((n) => [n.split(":")[0], this.batches.get(n)]));
      this.drawFrame(frames?.[step % this.data.sizes.frames] ?? { cameras: [], texts: [] });
      if (curves !== this.curves) this.drawCurves((this.curves = curves) ?? { panels: [], ticks: [] });
      if (curves) this.drawCursor(curves, step);
    }
    this.prefetch();
  }

  drawFrame({ cameras, texts }) {
    this.fill(this.find(".cameras"), "camera", cameras, (figure, { url, caption, width, height }) => {
      const image = figure.firstChild;
      Object.assign(image, { src: url, alt: caption, className: height < SMALL_PIXELS ? "small" : "" });
      image.style.aspectRatio = width / height;
      figure.classList.toggle("wide", width > 2 * height);
      figure.lastChild.textContent = caption;
    });
    this.fill(this.find(".texts"), "text", texts, (section, [name, paragraphs]) => {
      section.firstChild.textContent = name;
      this.fill(section.lastChild, "paragraph", paragraphs, (p, [role, text]) => {
        [p.firstChild.textContent, p.lastChild.textContent] = [role, text];
      });
    });
  }

  drawCurves({ panels, ticks, flags, start, length }) {
    const place = (mark, step) => (mark.style.left = percent(step - start, length));
    this.fill(this.find(".panels"), "panel", panels, (element, panel) => {
      const [plot, svg] = [element.querySelector(".plot"), element.querySelector("svg")];
      element.querySelector("b").textContent = panel.title;
      for (const end of ["low", "high"]) element.querySelector(`.${end}`).textContent = panel[end];
      svg.setAttribute("viewBox", `-0.5 0 ${length} 1`);
      const paths = panel.lines.flatMap((line) => [[line, "line"], [line, "dots"]]);
      this.fill(svg, "line", paths, (path, [line, kind]) => {
        path.setAttribute("d", outlines(line.values, panel)[kind]);
        path.setAttribute("class", kind);
        path.style.stroke = line.color;
      });
      this.fill(element.querySelector(".legend"), "entry", panel.lines, ({ children: [key, name, value] }, line) => {
        key.style.background = line.color;
        name.textContent = line.label;
        value.style.width = `${Math.max(...line.values.map((text) => text.length))}ch`; // so that nothing jitters
      });
      this.fill(element.querySelector(".flags"), "mark", flags, (mark, { step, color }) => {
        place(mark, step);
        mark.style.color = color;
      });
      plot.onpointerdown = plot.onpointermove = ({ buttons, clientX }) => {
        const { left, width } = plot.getBoundingClientRect();
        if (buttons === 1) this.seek(start + Math.min(Math.floor(((clientX - left) / width) * length), length - 1));
      };
    });
    this.fill(this.find(".ticks"), "mark", ticks, (mark, step) => {
      place(mark, step);
      mark.textContent = step.toLocaleString("en");
    });
  }

  drawCursor({ panels, start, length }, step) {
    this.find(".panels").style.setProperty("--cursor", percent(step - start, length));
    const values = panels.flatMap((panel) => panel.lines.map((line) => line.values[step - start]));
    this.root.querySelectorAll(".legend output").forEach((output, i) => (output.textContent = values[i]));
  }
}

const percent = (index, length) => `${((index + 0.5) / length) * 100}%`;

// SVG paths in a box that is 1 high. NaN and infinity leave gaps, and a value between two gaps gets a dot.
function outlines(texts, { low, high, stepped, dotted }) {
  const ys = texts.map((text) => (low === high ? 0.5 + 0 * text : (high / 2 - text / 2) / (high / 2 - low / 2)));
  const has = (x) => Number.isFinite(ys[x]);
  const paths = { line: "", dots: "" };
  ys.forEach((y, x) => {
    if (!has(x)) return;
    paths.line += !has(x - 1) ? `M${x} ${y}` : stepped ? `H${x - 0.5}V${y}H${x}` : `L${x} ${y}`;
    if (dotted || !(has(x - 1) || has(x + 1))) paths.dots += `M${x} ${y}h0`;
  });
  return paths;
}
