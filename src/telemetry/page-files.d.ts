// The page's files by their paths on the admin listener. scripts/build.js writes this module from page/.
export declare const PAGE_FILES: Readonly<Record<string, { readonly type: string; readonly text: string }>>;
