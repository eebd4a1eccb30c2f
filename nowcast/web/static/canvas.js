// The map itself. Its coordinates are cells: x from the west edge, y from the north edge.

const MAX_ZOOM = 40;
const DRAG_PIXELS = 5;

export class GridMap {
  #canvas; #context; #grid; #outlines; #tiles; #hatch;
  #cells = new OffscreenCanvas(1, 1);
  #hidden = new Path2D();
  #zoneFills = null;
  #alerts = [];
  #chosen = null;
  #zoom = 1;
  #centre;

  // `onPoint(place, event)` and `onPick(place)` get {row, col, zone}, or null off the grid.
  constructor(canvas, grid, { outlines, tiles }, onPoint, onPick) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d");
    this.#grid = grid;
    this.#centre = [grid.cols / 2, grid.rows / 2];
    this.#outlines = outlines.map((outline) => ({ ...outline, path: new Path2D(outline.path) }));
    this.#tiles = tiles.map(({ url, matrix }) => ({
      matrix,
      image: Object.assign(new Image(), { src: url, onload: () => this.draw() }),
    }));
    this.#hatch = this.#context.createPattern(hatch(), "repeat");
    this.#listen(onPoint, onPick);
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  // A colour is [r, g, b, a], or null for no data. `hidden` lists flat cell indices.
  showCells(colourOf, hidden) {
    const { rows, cols } = this.#grid;
    const image = new ImageData(cols, rows);
    for (let cell = 0; cell < rows * cols; cell++) {
      const colour = colourOf(cell);
      if (colour) image.data.set(colour, 4 * (this.#top(cell) * cols + (cell % cols)));
    }
    this.#cells = new OffscreenCanvas(cols, rows);
    this.#cells.getContext("2d").putImageData(image, 0, 0);
    this.#hidden = new Path2D();
    for (let first = 0, last = 0; first < hidden.length; first = ++last) {
      while (hidden[last + 1] === hidden[last] + 1 && hidden[last + 1] % cols) last++;
      this.#hidden.rect(hidden[first] % cols, this.#top(hidden[first]), last - first + 1, 1);
    }
    this.#zoneFills = null;
    this.draw();
  }

  // A fill is a colour, "hidden" or null.
  showZones(fills) {
    this.#zoneFills = fills;
    this.draw();
  }

  // Each place is {zone} or {cells}.
  mark(chosen, alerts) {
    this.#chosen = chosen && this.#pathOf(chosen);
    this.#alerts = alerts.map((place) => this.#pathOf(place));
  }

  zoomBy(factor, around = this.#centre) {
    const zoom = Math.min(Math.max(this.#zoom * factor, 1), MAX_ZOOM);
    const centre = this.#centre.map((at, axis) => around[axis] + ((at - around[axis]) * this.#zoom) / zoom);
    this.#zoom = zoom < 1.01 ? 1 : zoom;
    this.#canvas.classList.toggle("zoomed", this.#zoom > 1);
    this.#moveTo(centre);
  }

  draw() {
    const [canvas, context, { rows, cols }] = [this.#canvas, this.#context, this.#grid];
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const view = this.#view();
    const pixel = 1 / view.a;
    const onScreen = new DOMMatrix().scale(devicePixelRatio).multiply(view);
    for (const { image, matrix } of this.#tiles.filter((tile) => tile.image.naturalWidth)) {
      context.setTransform(onScreen.multiply(new DOMMatrix(matrix)));
      context.drawImage(image, 0, 0, 1, 1);
    }
    context.setTransform(onScreen);
    context.globalAlpha = this.#tiles.length ? 0.78 : 1;
    this.#hatch.setTransform(new DOMMatrix().scale(pixel));
    if (this.#zoneFills) this.#fillZones();
    else this.#fillCells();
    context.globalAlpha = 1;

    const stroke = (path, colour, width, dashes = []) => {
      Object.assign(context, { strokeStyle: colour, lineWidth: width * pixel, lineJoin: "round" });
      context.setLineDash(dashes.map((dash) => dash * pixel));
      context.stroke(path);
    };
    stroke(new Path2D(`M0 0H${cols}V${rows}H0Z`), "#3a4557", 1);
    for (const { path } of this.#outlines) stroke(path, "#ffffff59", 1);
    for (const path of [...this.#alerts, this.#chosen].filter(Boolean)) stroke(path, "#0c1017", 5);
    if (this.#chosen) stroke(this.#chosen, "#6cc4ff", 2.5);
    for (const path of this.#alerts) stroke(path, "#ffffff", 2.5, [6, 4]);
    context.setLineDash([]);
    context.setTransform(new DOMMatrix().scale(devicePixelRatio));
    this.#label(view);
  }

  #fillCells() {
    this.#context.imageSmoothingEnabled = false;
    this.#context.drawImage(this.#cells, 0, 0);
    this.#context.fillStyle = this.#hatch;
    this.#context.fill(this.#hidden);
  }

  #fillZones() {
    this.#zoneFills.forEach((fill, zone) => {
      if (!fill) return;
      this.#context.fillStyle = fill === "hidden" ? this.#hatch : `rgb(${fill.slice(0, 3)})`;
      this.#context.fill(this.#outlines[zone].path, "evenodd");
    });
  }

  // The names that fit in their zones, and a scale bar.
  #label(view) {
    const context = this.#context;
    const size = parseFloat(getComputedStyle(this.#canvas).fontSize) * 0.95;
    Object.assign(context, { font: `${size}px system-ui, sans-serif`, textAlign: "center", lineWidth: 3 });
    Object.assign(context, { fillStyle: "#ffffff", strokeStyle: "#0c1017cc" });
    const write = (text, x, y) => {
      context.strokeText(text, x, y);
      context.fillText(text, x, y);
    };
    for (const { name, label: [x, y], room } of this.#outlines) {
      if (context.measureText(name).width < room * view.a) write(name, view.e + x * view.a, view.f + y * view.a);
    }
    const metresPerPixel = this.#grid.cell_size_m / view.a;
    const metres = 10 ** Math.round(Math.log10(60 * metresPerPixel));
    const left = Math.max(view.e, 0) + 12;
    const bottom = Math.min(view.f + this.#grid.rows * view.a, this.#canvas.clientHeight) - 12;
    context.fillRect(left, bottom, metres / metresPerPixel, 2);
    context.textAlign = "left";
    write(metres < 1000 ? `${metres} m` : `${metres / 1000} km`, left, bottom - 5);
  }

  #top(cell) {
    return this.#grid.rows - 1 - Math.floor(cell / this.#grid.cols);
  }

  // A zone's outline, or the outer edges of some cells.
  #pathOf({ zone, cells }) {
    if (!cells) return this.#outlines[zone]?.path;
    const [cols, members] = [this.#grid.cols, new Set(cells)];
    const edges = cells.flatMap((cell) => {
      const [x, y] = [cell % cols, this.#top(cell)];
      return [
        !members.has(cell + cols) && `M${x} ${y}h1`,
        !members.has(cell - cols) && `M${x} ${y + 1}h1`,
        !(x > 0 && members.has(cell - 1)) && `M${x} ${y}v1`,
        !(x < cols - 1 && members.has(cell + 1)) && `M${x + 1} ${y}v1`,
      ];
    });
    return new Path2D(edges.filter(Boolean).join(""));
  }

  // From cells to CSS pixels.
  #view() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const size = this.#zoom * Math.max(Math.min((width - 4) / this.#grid.cols, (height - 4) / this.#grid.rows), 0.01);
    return new DOMMatrix([size, 0, 0, size, width / 2 - this.#centre[0] * size, height / 2 - this.#centre[1] * size]);
  }

  #moveTo(centre) {
    this.#centre = [this.#grid.cols, this.#grid.rows].map((extent, axis) => {
      const margin = extent / 2 / this.#zoom;
      return Math.min(Math.max(centre[axis], margin), extent - margin);
    });
    this.draw();
  }

  #pointAt(event) {
    const { x, y } = this.#view().inverse().transformPoint({ x: event.offsetX, y: event.offsetY });
    return [x, y];
  }

  placeAt([x, y]) {
    const { rows, cols } = this.#grid;
    if (x < 0 || x >= cols || y < 0 || y >= rows) return null;
    this.#context.resetTransform();
    const zone = this.#outlines.findIndex(({ path }) => this.#context.isPointInPath(path, x, y, "evenodd"));
    return { row: rows - 1 - Math.floor(y), col: Math.floor(x), zone };
  }

  #listen(onPoint, onPick) {
    const canvas = this.#canvas;
    let press = null;
    canvas.onpointerdown = (event) => {
      press = { x: event.clientX, y: event.clientY, centre: this.#centre, dragged: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!press) return onPoint(this.placeAt(this.#pointAt(event)), event);
      const moved = [event.clientX - press.x, event.clientY - press.y];
      press.dragged ||= Math.hypot(...moved) > DRAG_PIXELS;
      if (press.dragged) this.#moveTo(press.centre.map((at, axis) => at - moved[axis] / this.#view().a));
    };
    canvas.onpointerup = (event) => {
      if (press && !press.dragged) onPick(this.placeAt(this.#pointAt(event)));
      press = null;
    };
    canvas.onpointercancel = () => (press = null);
    canvas.onpointerleave = (event) => onPoint(null, event);
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, this.#pointAt(event));
    };
  }
}

function hatch() {
  const tile = new OffscreenCanvas(6, 6);
  const context = tile.getContext("2d");
  Object.assign(context, { fillStyle: "#1a212d", strokeStyle: "#3d485b" });
  context.fillRect(0, 0, 6, 6);
  context.stroke(new Path2D("M0 6L6 0M-1 1L1 -1M5 7L7 5"));
  return tile;
}
