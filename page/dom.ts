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
    { type: 'button', 'data-action': action, value, 'data-key': `${action} ${value}`, ...attributes },
    ...children,
  );
}

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind;
}

/** Changes only what differs, so that a live update takes neither the focus nor a selection of text. */
export function replace(parent: Element, ...children: Child[]): void {
  patchChildren(parent, fill(document.createElement('div'), {}, children));
}

function patchChildren(parent: Node, model: Node): void {
  const spare = new Map<string, ChildNode[]>();
  for (const node of parent.childNodes) spare.set(identityOf(node), [...(spare.get(identityOf(node)) ?? []), node]);
  const pairs = [...model.childNodes].map((wanted) => [wanted, spare.get(identityOf(wanted))?.shift()] as const);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const [wanted, present] of pairs) {
    if (present) patch(present, wanted);
    if (present && present === next) next = present.nextSibling;
    else parent.insertBefore(present ?? wanted, next);
  }
}

function patch(present: Node, wanted: Node): void {
  if (present.isEqualNode(wanted)) return;
  if (!(present instanceof Element && wanted instanceof Element)) return void (present.nodeValue = wanted.nodeValue);
  for (const name of present.getAttributeNames()) if (!wanted.hasAttribute(name)) present.removeAttribute(name);
  for (const { name, value } of wanted.attributes) present.setAttribute(name, value);
  patchChildren(present, wanted);
}

function identityOf(node: Node): string {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute('data-key') : ''}`;
}

function fill<Kind extends Element>(element: Kind, attributes: Attributes, children: Child[]): Kind {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}
