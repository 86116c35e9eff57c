// The page's entry: polls the sidecar, and turns clicks, drags and keys into changes of the view.
import { byId, html, replace } from './dom.ts';
import type { Item } from './items.ts';
import { Store } from './store.ts';
import { legend } from './timeline.ts';
import { View } from './view.ts';
import { moment } from './words.ts';

const POLL_MS = 1000;
/** A sidecar that has not answered by now is not called live. */
const PATIENCE_MS = 2000;
/** A shorter drag is a click. */
const DRAG_PIXELS = 8;
const STEPS: Readonly<Record<string, number>> = { ArrowLeft: -1, ArrowRight: 1 };

const store = new Store();
let view = new View(store);
/** Between a press and its click nothing is drawn, since a row that moved would lose the click. */
let isPressed = false;
let isStale = false;
/** Where the focus goes back to when the details close. */
let opener: Element | null = null;

async function poll(): Promise<void> {
  const { startedAt } = store;
  const slow = setTimeout(() => showStatus('The sidecar does not answer'), PATIENCE_MS);
  const isNew = await store.refresh().catch(() => undefined);
  clearTimeout(slow);
  setTimeout(() => void poll(), POLL_MS);
  if (isNew === undefined) return showStatus('Cannot reach the sidecar');
  showStatus();
  // Another process numbers its records anew, and has none in the range that was zoomed to.
  if (startedAt && startedAt !== store.startedAt) view = new View(store);
  isStale ||= isNew || view.isMoving;
  if (isStale && !isPressed) draw();
}

function showStatus(outage?: string): void {
  const since = store.startedAt ? `. This is how things stood at ${moment(store.nowMs)}` : '';
  const [gap] = store.gaps;
  const problem = outage ? `${outage}${since}` : gap && `Cannot reach ${gap.cluster}`;
  replace(byId('live'), problem ?? 'Live');
  byId('live').className = problem ? 'problem' : 'applied';
  document.body.classList.toggle('outdated', outage !== undefined);
}

function draw(): void {
  isStale = false;
  view.draw();
}

/** Draws what the reader has asked for, and keeps the focus on something that can be seen. */
function respond(): void {
  const before = document.activeElement;
  const section = before?.closest<HTMLElement>('section');
  draw();
  const isLost = before !== document.body && (document.activeElement === document.body || !before?.checkVisibility());
  if (isLost) {
    const fallbacks = [section, view.selectedKey && byId('details').querySelector('h2'), opener, byId('search')];
    for (const each of fallbacks) if (each instanceof HTMLElement && each.checkVisibility()) return each.focus();
  }
  if (before !== document.body) document.activeElement?.scrollIntoView({ block: 'nearest' });
}

function select(key: string | undefined): void {
  view.selectedKey = key;
  if (!byId('details').contains(document.activeElement) && document.activeElement !== document.body)
    opener = document.activeElement;
}

function onClick({ target }: MouseEvent): void {
  if (!(target instanceof Element)) return;
  const pressed = target.closest('button');
  const row = target.closest<HTMLElement>('tr[data-key]');
  const action = pressed?.dataset.action;
  if (pressed && action === 'copy') return void copyTrace(pressed);
  if (action === 'select' || row) select(pressed?.value ?? row?.dataset.key);
  else if (action === 'close') view.selectedKey = null;
  else if (action === 'zoom' && view.selected) zoomTo(view.selected);
  else if (action === 'more-lanes') view.lanePages++;
  else if (action === 'more-rows') view.rowPages++;
  else if (pressed) view.period = pressed.value ? { is: 'last', ms: Number(pressed.value) } : { is: 'all' };
  else return;
  respond();
}

/** Shows the item with its rivals, and as much time again on each side. */
function zoomTo(item: Item): void {
  const rivals = item.is === 'record' ? (item.data.rivals ?? []) : [];
  const fromMs = Math.min(item.startMs, ...rivals.map(({ time }) => Date.parse(time)));
  const toMs = item.endMs ?? store.nowMs;
  view.selectedKey = item.key;
  view.zoom(2 * fromMs - toMs, 2 * toMs - fromMs);
}

async function copyTrace(pressed: HTMLButtonElement): Promise<void> {
  getSelection()?.selectAllChildren(byId('trace'));
  try {
    await navigator.clipboard.writeText(pressed.value);
    pressed.textContent = 'Copied';
  } catch {
    // A browser lends its clipboard only to HTTPS and to localhost.
    pressed.textContent = 'Selected';
  }
}

/** A click selects a mark, and a drag zooms. */
function onPress({ target, clientX: startX, button }: PointerEvent): void {
  const track = target instanceof Element && button === 0 ? target.closest('.lane > svg') : null;
  if (!track) return;
  const key = (target as Element).closest('g[data-key]')?.getAttribute('data-key');
  const { scale } = view;
  const { left } = track.getBoundingClientRect();
  const area = byId('timeline').getBoundingClientRect();
  const band = document.body.appendChild(html('div', { class: 'band' }));
  const drag = new AbortController();
  const { signal } = drag;
  signal.addEventListener('abort', () => band.remove());
  const onMove = ({ clientX }: PointerEvent): void => {
    const box = {
      left: Math.min(startX, clientX),
      width: Math.abs(clientX - startX),
      top: area.top,
      height: area.height,
    };
    for (const [name, pixels] of Object.entries(box)) band.style.setProperty(name, `${pixels}px`);
  };
  const onRelease = ({ clientX }: PointerEvent): void => {
    drag.abort();
    const [from, to] = [Math.min(startX, clientX), Math.max(startX, clientX)];
    if (to - from >= DRAG_PIXELS) view.zoom(scale.time(from - left), scale.time(to - left));
    else if (key) select(key);
    respond();
  };
  addEventListener('pointermove', onMove, { signal });
  addEventListener('pointerup', onRelease, { signal });
  addEventListener('pointercancel', () => drag.abort(), { signal });
}

function onKey(event: KeyboardEvent): void {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
  const lane = event.target instanceof HTMLElement ? event.target.dataset.lane : undefined;
  const step = STEPS[event.key];
  if (event.key === '/') {
    byId('search').focus();
  } else if (event.key === 'Escape') {
    if (view.selectedKey) view.selectedKey = null;
    else view.period = { is: 'all' };
  } else if (lane && step) {
    const items = view.items.filter((item) => item.lane === lane);
    const at = items.findIndex((item) => item === view.selected);
    select((at < 0 ? items.at(step > 0 ? 0 : -1) : (items[at + step] ?? view.selected))?.key);
  } else {
    return;
  }
  event.preventDefault();
  respond();
}

replace(byId('legend'), ...legend());
addEventListener('click', onClick);
addEventListener('keydown', onKey);
addEventListener('input', draw);
addEventListener('resize', draw);
addEventListener('pointerdown', ({ button }) => (isPressed = button === 0));
// The click comes after the pointer's release, in the same task.
for (const ending of ['pointerup', 'pointercancel', 'blur'])
  addEventListener(ending, () => setTimeout(() => (isPressed = false)));
byId('timeline').addEventListener('pointerdown', onPress);
void poll();
