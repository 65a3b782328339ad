// What telemetry reports tell of the paths of TTP links. A moment is a `step`, and a `timeS` from its start.

const isBy = (earlier, later) => earlier.step < later.step || (earlier.step === later.step && earlier.timeS <= later.timeS);
/** A live run has no steps, so a lane's report stands for this long. */
const LIVE_LANE_S = 10;

class Report {
  /** `cells` are each hop's direction, latency in microseconds and queue. */
  constructor(lane, step, timeS, cells) {
    Object.assign(this, { lane, step, timeS, cells });
  }

  get hops() {
    const { cells } = this;
    const hops = [];
    for (let n = 0; cells[n] >= 0; n += 3) hops.push({ direction: cells[n], latencyS: cells[n + 1] / 1e6, queueFrames: cells[n + 2] });
    return hops;
  }

  get directions() {
    return this.hops.map((hop) => hop.direction);
  }
}

class Reports {
  /** By the TTP link's name, oldest first. */
  byLink = new Map();

  add(name, report) {
    if (!this.byLink.has(name)) this.byLink.set(name, []);
    this.byLink.get(name).push(report);
  }

  forgetBefore(timeS) {
    for (const reports of this.byLink.values()) while (reports[0]?.timeS < timeS) reports.shift();
  }

  /** The latest by that moment, or for a TTP link on lanes the latest of each lane. */
  at(name, moment, isLive) {
    const reports = this.byLink.get(name) ?? [];
    const last = reports.findLastIndex((report) => isBy(report, moment));
    if (!reports[last]?.lane) return last < 0 ? [] : [reports[last]];
    const oldest = { step: reports[last].step, timeS: isLive ? reports[last].timeS - LIVE_LANE_S : 0 };
    const lanes = new Map();
    for (let n = last; n >= 0 && isBy(oldest, reports[n]); n--) {
      if (reports[n].lane && !lanes.has(reports[n].lane)) lanes.set(reports[n].lane, reports[n]);
    }
    return [...lanes.values()].sort((one, other) => one.lane - other.lane);
  }

  firstAfter(name, moment) {
    return this.byLink.get(name)?.find((report) => !isBy(report, moment));
  }
}
