// The part of the address after `#`. It keeps what is on screen, so that a link can be sent.

/** Browsers refuse to change the address very often. */
const ADDRESS_DELAY_MS = 100;
const TOKEN_KEY = "ttpfabric token";

class Address {
  static read() {
    return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  }

  /** Empty values are left out. */
  static write(values) {
    clearTimeout(this.timer);
    const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value !== "")));
    this.timer = setTimeout(() => history.replaceState(null, "", text ? `#${text}` : location.pathname), ADDRESS_DELAY_MS);
  }

  /** A token runs to the end of the address, whatever it holds. It moves to the tab's storage, so that no link that is sent has it. */
  static takeToken() {
    const found = location.hash.match(/[#&]token=(.*)$/);
    if (!found) return;
    sessionStorage.setItem(TOKEN_KEY, found[1]);
    history.replaceState(null, "", location.pathname + location.hash.slice(0, found.index));
  }

  /** What the token may be: an address can't tell whether a `%` in it is meant as such. */
  static get tokens() {
    const given = sessionStorage.getItem(TOKEN_KEY);
    const decoded = given?.replace(/%([0-7][0-9a-f])/gi, (_, code) => String.fromCharCode(parseInt(code, 16)));
    return given ? unique([decoded, given]) : [];
  }
}
