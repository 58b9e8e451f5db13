/* Callers are above their callees, so the top of the page shows the whole. Each frame is an <svg>
 * of its own, which clips its text, and is placed in percent, which fits any window. */
#include <inttypes.h>

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/heap/queries/export.h"

enum {
    ROW_PIXELS = 18,
    HEAD_PIXELS = 56,
    /* A frame with less than this part of the whole is left out. */
    SMALLEST_PART = 10000,
    MAX_LABEL_BYTES = 300,
};

static const char style[] =
    "<style>"
    "text{font:12px sans-serif;fill:#222}#title{font-size:16px}#page{fill:#fff}"
    ".frame,.button{cursor:pointer}.button{fill:#0b57d0}.frame rect{stroke:#fff}"
    ".frame:hover rect{stroke:#000}.match rect{fill:#d7a8f5}.above{opacity:.5}"
    "</style>\n";

static const char script[] =
    "<script><![CDATA[\n"
    "const frames = [...document.querySelectorAll('.frame')].map(node => ({\n"
    "  node, start: +node.dataset.start, bytes: +node.dataset.bytes, y: +node.getAttribute('y'),\n"
    "  title: node.querySelector('title').textContent}));\n"
    "const note = document.getElementById('note');\n"
    "let found = '';\n"
    "function zoom(to) {\n"
    "  for (const frame of frames) {\n"
    "    const start = Math.max(frame.start, to.start);\n"
    "    const bytes = Math.min(frame.start + frame.bytes, to.start + to.bytes) - start;\n"
    "    frame.node.style.display = bytes > 0 ? '' : 'none';\n"
    "    frame.node.classList.toggle('above', frame.y < to.y);\n"
    "    frame.node.setAttribute('x', 100 * (start - to.start) / to.bytes + '%');\n"
    "    frame.node.setAttribute('width', 100 * Math.max(bytes, 0) / to.bytes + '%');\n"
    "  }\n"
    "}\n"
    "function search(word) {\n"
    "  let bytes = 0, end = 0;\n"
    "  for (const frame of [...frames].sort((a, b) => a.start - b.start || a.y - b.y)) {\n"
    "    const name = frame.title.slice(0, frame.title.lastIndexOf(': '));\n"
    "    const matches = word !== '' && name.toLowerCase().includes(word.toLowerCase());\n"
    "    frame.node.classList.toggle('match', matches);\n"
    "    if (matches && frame.start >= end) {\n"
    "      bytes += frame.bytes;\n"
    "      end = frame.start + frame.bytes;\n"
    "    }\n"
    "  }\n"
    "  found = word && `${word}: ${(100 * bytes / frames[0].bytes).toFixed(1)}%`;\n"
    "  note.textContent = found;\n"
    "}\n"
    "const ask = () => search(prompt('Search for a function') || '');\n"
    "const reset = () => { zoom(frames[0]); search(''); };\n"
    "for (const frame of frames) {\n"
    "  frame.node.onclick = () => zoom(frame);\n"
    "  frame.node.onmouseover = () => note.textContent = frame.title;\n"
    "  frame.node.onmouseout = () => note.textContent = found;\n"
    "}\n"
    "document.getElementById('search').onclick = ask;\n"
    "document.getElementById('reset').onclick = reset;\n"
    "addEventListener('keydown', event => event.key === '/' ? ask() : event.key === 'Escape' && "
    "reset());\n"
    "]]></script>\n";

struct box {
    uint64_t bytes;
    uint64_t start;
    uint64_t next; /* where its next callee starts */
    uint32_t row;
};

/* XML has no way to write a control character, U+FFFE or U+FFFF. The text is valid UTF-8. */
static void put_escaped(struct buffer *out, const char *text, size_t max_bytes) {
    for (size_t i = 0; text[i] && (i < max_bytes || (text[i] & 0xc0) == 0x80); i++) {
        if (text_after(text + i, "\xef\xbf\xbe") || text_after(text + i, "\xef\xbf\xbf"))
            buffer_append(out, "?", 1), i += 2;
        else if (strchr("<>&\"'", text[i]))
            buffer_printf(out, "&#%d;", text[i]);
        else
            buffer_append(out, (unsigned char)text[i] < ' ' ? "?" : text + i, 1);
    }
}

static void put_box(struct buffer *out, const struct box *box, uint64_t total, const char *name) {
    double share = 100.0 / (double)total;
    struct checksum hash = checksum_of(span_of_text(name));
    buffer_printf(out,
                  "<svg class=\"frame\" x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" "
                  "data-start=\"%" PRIu64 "\" data-bytes=\"%" PRIu64 "\"><title>",
                  share * (double)box->start, HEAD_PIXELS + box->row * ROW_PIXELS,
                  share * (double)box->bytes, ROW_PIXELS, box->start, box->bytes);
    put_escaped(out, name, SIZE_MAX);
    buffer_printf(out,
                  ": %s, %.2f%%</title><rect width=\"100%%\" height=\"100%%\" "
                  "fill=\"hsl(%d,85%%,%d%%)\"/><text x=\"4\" y=\"13\">",
                  quantity_of_bytes(box->bytes).text, share * (double)box->bytes,
                  14 + hash.bytes[0] % 34, 66 + hash.bytes[1] % 12);
    put_escaped(out, name, MAX_LABEL_BYTES);
    buffer_printf(out, "</text></svg>\n");
}

static void put_head(struct buffer *out, const struct export *export, uint64_t total,
                     uint32_t rows) {
    static const char *const measures[] = {"retained", "allocated", "at the peak"};
    buffer_printf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n%s"
        "<rect id=\"page\" width=\"100%%\" height=\"100%%\"/>\n"
        "<text id=\"title\" x=\"4\" y=\"20\">%s %s%s: ",
        HEAD_PIXELS + rows * ROW_PIXELS + ROW_PIXELS, style, quantity_of_bytes(total).text,
        export->tree->account == ACCOUNT_MAPPED ? "of mappings " : "", measures[export->measure]);
    put_escaped(out, export->command, MAX_LABEL_BYTES);
    buffer_printf(
        out,
        "</text>\n<text id=\"reset\" class=\"button\" x=\"4\" y=\"44\">Reset (Esc)</text>\n"
        "<text id=\"search\" class=\"button\" x=\"90\" y=\"44\">Search (/)</text>\n"
        "<text id=\"note\" x=\"180\" y=\"44\">%s</text>\n",
        total ? "Click a frame to zoom in." : "Nothing was sampled.");
}

/* The last box is the whole. Returns the number of rows. */
static uint32_t lay_out(const struct export *export, struct box *boxes) {
    const struct call_tree *tree = export->tree;
    size_t count = tree->nodes.count;
    VECTOR_EACH (stack, &tree->stacks)
        boxes[stack->node].bytes = stack->figures.amounts[export->measure].bytes;
    for (size_t i = count; i-- > 0;) {
        uint32_t caller = tree->nodes.items[i].caller;
        struct box *above = &boxes[caller == ID_NONE ? count : caller];
        above->bytes = sum_of(above->bytes, boxes[i].bytes);
    }
    uint32_t rows = 1;
    for (size_t i = 0; i < count; i++) {
        uint32_t caller = tree->nodes.items[i].caller;
        struct box *above = &boxes[caller == ID_NONE ? count : caller];
        boxes[i] = (struct box){boxes[i].bytes, above->next, above->next, above->row + 1};
        above->next += boxes[i].bytes;
        if (boxes[i].bytes <= boxes[count].bytes / SMALLEST_PART)
            boxes[i].bytes = 0;
        else if (boxes[i].row >= rows)
            rows = boxes[i].row + 1;
    }
    return rows;
}

int export_flame_graph(const struct export *export) {
    const struct call_tree *tree = export->tree;
    AUTO(memory) struct box *boxes = calloc(tree->nodes.count + 1, sizeof(*boxes));
    AUTO(buffer) struct buffer text = {0};
    AUTO(buffer) struct buffer label = {0};
    if (!boxes)
        return -ENOMEM;
    uint32_t rows = lay_out(export, boxes);
    const struct box *whole = &boxes[tree->nodes.count];
    put_head(&text, export, whole->bytes, rows);
    if (whole->bytes > 0)
        put_box(&text, whole, whole->bytes, "all");
    int r = 0;
    for (size_t i = 0; i < tree->nodes.count && r == 0; i++) {
        if (boxes[i].bytes == 0)
            continue;
        label.size = 0;
        call_tree_put_label(tree, tree->nodes.items[i].frame, &label);
        put_box(&text, &boxes[i], whole->bytes, label.failed ? "" : (const char *)label.data);
        r = text.failed ? -ENOMEM : export->sink(export->context, buffer_span(&text));
        text.size = 0;
    }
    buffer_printf(&text, "%s</svg>\n", whole->bytes > 0 ? script : "");
    return r ?: text.failed ? -ENOMEM : export->sink(export->context, buffer_span(&text));
}
