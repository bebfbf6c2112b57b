package report_test

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/report"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// measure runs in a page that holds each report in a frame, and prints a view of each.
const measure = `<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
	const win = frame.contentWindow, doc = win.document, all = q => [...doc.querySelectorAll(q)];
	const box = e => e.getBoundingClientRect(), channel = c => +c.match(/\d+/)[0], style = win.getComputedStyle(doc.body);
	// On paper, no rule for the screen applies.
	const forScreen = [...doc.styleSheets[0].cssRules].filter(rule => rule.media?.mediaText === "screen");
	forScreen.forEach(rule => rule.media.mediaText = "not all");
	const unprinted = all(".finding p").filter(p => !p.checkVisibility()).length;
	forScreen.forEach(rule => rule.media.mediaText = "screen");
	all("details").forEach(d => d.open = true);
	const touches = (line, end, bar) => {
		const svg = box(line.parentNode), x = svg.x + line["x" + end].baseVal.value, y = svg.y + line["y" + end].baseVal.value, b = box(bar);
		return x >= b.left - 1 && x <= b.right + 1 && y >= b.top && y <= b.bottom;
	};
	const joins = line => {
		const endsOn = (end, q) => [...line.closest(".swimlanes").querySelectorAll(q)].some(bar => touches(line, end, bar));
		return [1, 2].some(end => endsOn(end, ".guilty .bar") && endsOn(3 - end, ".missed .bar, .misled .bar"));
	};
	const spills = label => box(label).left < box(label.closest(".track")).left || box(label).right > box(label.closest(".call")).right;
	return {
		Text: doc.body.innerText,
		Overflow: doc.documentElement.scrollWidth > doc.documentElement.clientWidth,
		Dark: channel(style.backgroundColor) < channel(style.color),
		Active: all("script, img, iframe, link, a, [src], [onerror]").length + win.performance.getEntriesByType("resource").length,
		Links: all(".link line").filter(joins).length,
		Unreadable: all(".bar").filter(bar => box(bar).width < 4).length + all(".bar span").filter(spills).length,
		Unprinted: unprinted,
		WitnessTop: Math.round(all(".witness").map(e => box(e).top)[0] ?? 0),
		Points: all(".plot circle").filter(dot => box(dot).width > 0).length,
	};
}));
</script>`

// view is what the browser made of a page.
type view struct {
	Text           string
	Overflow, Dark bool
	Active         int // elements that could run or load something, and loads
	Links          int // lines that end on the guilty call and on another marked call
	Unreadable     int // bars too thin to see, and sizes outside their lane
	Unprinted      int // paragraphs of folded findings that would be missing on paper
	WitnessTop     int // of the first, in pixels
	Points         int
}

type frame struct {
	page   string
	width  int
	scheme string
}

func browse(t *testing.T, frames []frame) []view {
	t.Helper()
	chromium := testenv.Program(t, "chromium")
	mux, outer := http.NewServeMux(), "<!DOCTYPE html>"+measure
	serve := func(pattern, page string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
	}
	for i, f := range frames {
		serve("/"+strconv.Itoa(i), f.page)
		outer += fmt.Sprintf(`<iframe src="/%d" width="%d" style="color-scheme:%s"></iframe>`, i, f.width, f.scheme)
	}
	serve("/{$}", outer)
	server := httptest.NewServer(mux)
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--hide-scrollbars", "--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), chromium, append(args, server.URL)...)
	cmd.Stderr = &stderr
	dom, err := cmd.Output()
	body := regexp.MustCompile(`<body>(.*)</body>`).FindSubmatch(dom)
	if err != nil || body == nil {
		t.Fatalf("chromium: %v\n%s\n%s", err, dom, &stderr)
	}
	var views []view
	if err := json.Unmarshal([]byte(html.UnescapeString(string(body[1]))), &views); err != nil || len(views) != len(frames) {
		t.Fatalf("%v in %s", err, dom)
	}
	return views
}

func TestPagesInABrowser(t *testing.T) {
	lag, healthy, odd := incident(t, "replica-lag"), incident(t, "healthy"), filled(hostile+strings.Repeat("W", 300))
	const markup = `"><img src=x onerror=alert(1)><script>alert(1)</script>`
	cases := []struct {
		name, page    string
		links, points int
		text          []string
	}{
		{"stale read", written(t, report.HTML, lag), 1, 0, []string{
			"FAULT", "stale-read (confirmed)", "15 of 40", "Witness", "202 dropped", "41971B", "146B",
			"A healthy request", "200 ok", "Cure", "primary", "Failed requests", "tools/list", "Failures over time",
		}},
		{"race", written(t, report.HTML, incident(t, "parallel-calls")), 3, 0, []string{
			"concurrent-overwrite", "Witness", "overwrote the other request's value", "lost-update", "Witness",
		}},
		{"pool", written(t, report.HTML, incident(t, "pool-fastmcp")), 0, 0, []string{"no-session-affinity", "404 session-not-found"}},
		{"healthy", written(t, report.HTML, healthy), 0, 0, []string{"OK", "no fault found", "0 of 280"}},
		{"hostile", written(t, report.HTML, odd), 2, 6, []string{
			markup, "Not proven", "Witness", markup, "To settle it", markup, "Reproduce", markup, "Session", markup, "Load", "3 of 10", markup, "Experiments", markup,
		}},
		{"comparison", written(t, report.ComparisonHTML, compared(lag, healthy)), 0, 0, []string{"failures fell", "What to do next", "went", "38% -> 0%", "may be chance"}},
		{"hostile comparison", written(t, report.ComparisonHTML, compared(odd, odd)), 0, 8, []string{markup, "Failed requests", markup, "concurrency 8"}},
	}
	var frames []frame
	for _, tc := range cases {
		frames = append(frames, frame{tc.page, 1200, "light"}, frame{tc.page, 390, "dark"})
	}
	for i, got := range browse(t, frames) {
		tc, f := cases[i/2], frames[i]
		t.Run(fmt.Sprintf("%s/%d/%s", tc.name, f.width, f.scheme), func(t *testing.T) {
			wantInOrder(t, got.Text, tc.text...)
			const phoneScreen = 600
			if got.WitnessTop > phoneScreen && tc.name != "hostile" {
				t.Errorf("the witness starts %d pixels down", got.WitnessTop)
			}
			got.Text, got.WitnessTop = "", 0
			if want := (view{Dark: f.scheme == "dark", Links: tc.links, Points: tc.points}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
