// The time axis that runs share.

const MOST_STEPS_APART = 24;
const LEAST_LIVE_WINDOW_S = 30;

/** Places from 0 to 1. Pauses are cut to a gap, and each step is as wide as its slowest run. */
class Axis {
  constructor(lengthsS, fromS = 0) {
    this.lengthsS = lengthsS;
    this.fromS = fromS;
    this.gapS = lengthsS.length > MOST_STEPS_APART ? 0 : (0.05 * sum(lengthsS)) / lengthsS.length;
    this.startsS = [0];
    for (const lengthS of lengthsS) this.startsS.push(this.startsS.at(-1) + lengthS + this.gapS);
    this.totalS = this.startsS.pop() - this.gapS || 1;
  }

  static ofRuns(runs) {
    const [{ isLive, frames }] = runs;
    if (isLive) {
      const [firstS, lastS] = [frames[0]?.timeS ?? 0, frames.at(-1)?.timeS ?? 0];
      return new Axis([Math.max(lastS - firstS, LEAST_LIVE_WINDOW_S)], firstS);
    }
    const steps = Math.max(1, most(runs.map((run) => run.steps_s.length)));
    return new Axis(Array.from({ length: steps }, (_, step) => most(runs.map((run) => run.steps_s[step]))));
  }

  placeOf({ step, timeS }) {
    return (this.startsS[step] + Math.min(timeS - this.fromS, this.lengthsS[step] + this.gapS / 2)) / this.totalS;
  }

  momentAt(place) {
    const step = Math.max(0, this.startsS.findLastIndex((startS) => startS <= place * this.totalS));
    const sinceS = place < 1 ? place * this.totalS - this.startsS[step] : Infinity;
    return { step, timeS: this.fromS + clamp(sinceS, 0, this.lengthsS[step]) };
  }
}
