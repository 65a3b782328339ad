// Following a running controller.

const POLL_MS = 250;
const RETRY_MS = 1000;
const PATIENCE_MS = 15000;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** Throws an error with the answer's `status` and text, or with no status if there was no answer. */
async function request(path, options = {}) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

/** One call at a time, and none while the page is out of sight. */
async function repeat(ms, call) {
  for (;;) {
    if (!document.hidden) await call().catch(reportError);
    await sleep(ms);
  }
}

class Live {
  /** How far the picture has followed the controller, and how far this page has heard it. They differ while paused. */
  shown = { session: "", count: 0 };
  heard = this.shown;
  isSilent = false;

  constructor(app, settings) {
    this.app = app;
    this.controls = new Controls(app, settings);
    repeat(POLL_MS, () => this.poll());
  }

  async poll() {
    const { app } = this;
    const from = app.isPlaying ? this.shown : this.heard;
    const news = await request(`api/frames?${new URLSearchParams(from)}`).catch(() => null);
    this.isSilent = !news;
    this.controls.hear(news);
    if (!news) {
      app.show();
      return sleep(RETRY_MS);
    }
    this.heard = { session: news.session, count: news.count };
    if (!app.isPlaying || from !== this.shown) return;
    const isFirst = !from.session;
    if (news.session !== from.session) {
      app.runs[0] = app.panes[0].run = new Run();
      if (!isFirst) app.choice.event = "";
    }
    this.shown = this.heard;
    app.runs[0].extend(news);
    if (isFirst) app.readAddress();
    else app.redraw();
  }
}
