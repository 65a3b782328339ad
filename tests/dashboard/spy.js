// Notes on each canvas what has been painted on it since it was last cleared, for tests to read.
{
  const { getContext } = HTMLCanvasElement.prototype;
  HTMLCanvasElement.prototype.getContext = function (...given) {
    this.painted = { texts: [], discs: [], lines: [] };
    return getContext.apply(this, given);
  };
  const notes = {
    fillText(text, x, y) {
      this.canvas.painted.texts.push({ text: String(text), x, y, width: this.measureText(text).width });
    },
    arc(x, y, radius) {
      this.canvas.painted.discs.push({ x, y, radius });
    },
    moveTo(x, y) {
      this.from = [x, y];
    },
    lineTo(x, y) {
      this.canvas.painted.lines.push({ ends: [this.from, [x, y]], width: this.lineWidth, dashed: this.getLineDash().length > 0 });
    },
  };
  for (const [name, note] of Object.entries(notes)) {
    const original = CanvasRenderingContext2D.prototype[name];
    CanvasRenderingContext2D.prototype[name] = function (...given) {
      note.apply(this, given);
      return original.apply(this, given);
    };
  }
}
