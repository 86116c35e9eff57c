// Makes elements. A string child always becomes a text node, so no name or path can turn into markup.

type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;
export type Child = Node | string | undefined | false;

export function html(tag: string, attributes: Attributes = {}, ...children: Child[]): HTMLElement {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** A button that main.ts handles by its action. */
export function button(action: string, value: string, attributes: Attributes, ...children: Child[]): HTMLElement {
  return html(
    'button',
    { type: 'button', 'data-action': action, value, 'data-focus': `${action} ${value}`, ...attributes },
    ...children,
  );
}

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind;
}

/** A live update must not take the focus from someone who is using the keyboard. */
export function replace(parent: HTMLElement, ...children: Child[]): void {
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute('data-focus');
  parent.replaceChildren();
  fill(parent, {}, children);
  if (focused)
    parent.querySelector<HTMLElement>(`[data-focus="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

function fill<Kind extends Element>(element: Kind, attributes: Attributes, children: Child[]): Kind {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}
