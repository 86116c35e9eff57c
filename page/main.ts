// The page's entry: polls /history, and turns clicks, drags and keys into changes of the view.
import { byId, html, replace } from './dom.ts';
import { type Item, Store } from './store.ts';
import { legend } from './timeline.ts';
import { View } from './view.ts';

const POLL_MS = 1000;
/** A shorter drag is a click. */
const DRAG_PIXELS = 8;
const STEPS: Readonly<Record<string, number>> = { ArrowLeft: -1, ArrowRight: 1 };

const store = new Store();
const view = new View(store);

async function poll(): Promise<void> {
  const isNew = await store.refresh().catch(() => undefined);
  const live = byId('live');
  const status = isNew === undefined ? 'Cannot reach the sidecar' : 'Live';
  if (live.textContent !== status) live.textContent = status;
  live.className = isNew === undefined ? 'problem' : 'applied';
  setTimeout(() => void poll(), POLL_MS);
  if (isNew || view.isMoving) view.draw();
}

function onClick({ target }: MouseEvent): void {
  if (!(target instanceof Element)) return;
  const pressed = target.closest('button');
  const row = target.closest<HTMLElement>('tr[data-key]');
  const action = pressed?.dataset.action;
  if (pressed && action === 'copy') return void copyTrace(pressed);
  if (action === 'select' || row) view.selectedKey = pressed?.value ?? row?.dataset.key;
  else if (action === 'zoom' && view.selected) zoomTo(view.selected);
  else if (action === 'more-lanes') view.lanePages++;
  else if (action === 'more-rows') view.rowPages++;
  else if (pressed) view.period = pressed.value ? { is: 'last', ms: Number(pressed.value) } : { is: 'all' };
  else return;
  view.draw();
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

/** A click selects a mark, and a drag zooms. The lanes may be drawn again meanwhile, so both start from the press. */
function onPress({ target, clientX: startX, button }: PointerEvent): void {
  const track = target instanceof Element && button === 0 ? target.closest('.lane > svg') : null;
  if (!track) return;
  const key = (target as Element).closest('[data-key]')?.getAttribute('data-key');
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
    else if (key) view.selectedKey = key;
    view.draw();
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
    view.selectedKey = undefined;
    view.period = { is: 'all' };
  } else if (lane && step) {
    const items = view.items.filter((item) => item.lane === lane);
    const at = items.findIndex((item) => item === view.selected);
    view.selectedKey = (at < 0 ? items.at(step > 0 ? 0 : -1) : (items[at + step] ?? view.selected))?.key;
  } else {
    return;
  }
  event.preventDefault();
  view.draw();
}

replace(byId('legend'), ...legend());
addEventListener('click', onClick);
addEventListener('keydown', onKey);
addEventListener('input', () => view.draw());
addEventListener('resize', () => view.draw());
byId('timeline').addEventListener('pointerdown', onPress);
void poll();
