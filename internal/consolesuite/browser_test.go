package consolesuite

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"highwater/internal/testcluster"
)

var patience = flag.Duration("patience", testcluster.Patience, "how long to wait for a page")

func TestMain(m *testing.M) { testcluster.Main(m) }

// startBrowser returns the context of a browser that lasts until the test ends.
func startBrowser(t testing.TB) context.Context {
	t.Helper()
	program := os.Getenv("HIGHWATER_TEST_BROWSER")
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if program == "" {
			program, _ = exec.LookPath(name)
		}
	}
	if program == "" && os.Getenv("CI") == "true" {
		t.Fatal("Chromium is not installed")
	} else if program == "" {
		t.Skip("this needs Chromium on the PATH, or HIGHWATER_TEST_BROWSER")
	}
	// The defaults turn background networking off, and the sandbox only for root.
	allocator, free := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(testcluster.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(free)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	if err := chromedp.Do(browser); err != nil {
		t.Fatalf("cannot start %s: %v", program, err)
	}
	return browser
}

// tab is one page of a console. Its test fails if it logs an error, breaks the
// Content-Security-Policy, opens a dialog, or asks anything of another address.
type tab struct {
	testing.TB
	ctx    context.Context
	origin string

	mu sync.Mutex // guards what follows
	// refusals says that the test makes requests fail, which the browser logs.
	refusals bool
	requests int
	faults   []string
}

func openTab(browser context.Context, t testing.TB, address string) *tab {
	t.Helper()
	return openTabAt(browser, t, "http://"+address+"/")
}

func openTabAt(browser context.Context, t testing.TB, origin string) *tab {
	t.Helper()
	p := &tab{TB: t, origin: origin}
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithListener(p.observe))
	p.ctx = ctx
	t.Cleanup(func() {
		closeTab()
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.faults) > 0 || p.requests == 0 {
			t.Errorf("after %d requests, the browser has reported:\n%s", p.requests, strings.Join(p.faults, "\n"))
		}
	})
	p.do(chromedp.EmulateViewport(1280, 900))
	return p
}

var credentials = regexp.MustCompile(`^(https://)[^/]*@`)

func (p *tab) observe(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if p.requests++; !strings.HasPrefix(credentials.ReplaceAllString(e.Request.URL, "$1"), p.origin) && !strings.HasPrefix(e.Request.URL, "data:") {
			p.faults = append(p.faults, "a request for "+e.Request.URL)
		}
	case *log.EventEntryAdded:
		if e.Entry.Source != "network" || !p.refusals {
			p.faults = append(p.faults, e.Entry.Text+" "+e.Entry.URL)
		}
	case *runtime.EventExceptionThrown, *runtime.EventConsoleAPICalled, *page.EventJavascriptDialogOpening:
		text, _ := json.Marshal(e)
		p.faults = append(p.faults, fmt.Sprintf("%T %.600s", e, text))
	}
}

func (p *tab) expectRefusals() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals = true
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.Fatal(err)
	}
}

// visit goes to a page, and returns once the console has taken the new address up.
func (p *tab) visit(fragment string) {
	p.Helper()
	loaded := eval[bool](p, `new Promise((resolve) => {
		const hash = %s;
		if (!location.protocol.startsWith('http') || location.hash === hash) return resolve(location.hash === hash);
		addEventListener('hashchange', () => resolve(true), { once: true });
		location.hash = hash;
	})`, "#/"+fragment)
	if !loaded {
		p.do(chromedp.Navigate(p.origin + "#/" + fragment))
	}
}

// eval returns the value of a script, in which each %s is an argument as JSON.
func eval[T any](p *tab, script string, arguments ...any) T {
	p.Helper()
	for i, a := range arguments {
		arguments[i], _ = json.Marshal(a)
	}
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, arguments...), chromedp.EvalAwaitPromise))
	if err != nil {
		p.Fatal(err)
	}
	return value
}

// texts returns the text of each element that a selector finds.
func (p *tab) texts(selector string) []string {
	p.Helper()
	return eval[[]string](p, `[...document.querySelectorAll(%s)].map((e) => e.textContent)`, selector)
}

// until waits for a condition, and shows the page if it never holds.
func (p *tab) until(what string, holds func() bool) {
	p.Helper()
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("waited in vain for %s; the page says:\n%.1500s", what, eval[string](p, `document.body.innerText.replaceAll("\n", " ")`))
		}
	}
}

// sees waits until one element holds all the texts.
func (p *tab) sees(selector string, texts ...string) {
	p.Helper()
	p.until(fmt.Sprintf("%s to show %q", selector, texts), func() bool {
		return eval[bool](p, `[...document.querySelectorAll(%s)].some((e) => (%s ?? []).every((text) => e.textContent.includes(text)))`, selector, texts)
	})
}

func (p *tab) counts(selector string, want int) {
	p.Helper()
	p.until(fmt.Sprintf("%d of %s", want, selector), func() bool { return len(p.texts(selector)) == want })
}

// width returns how many pixels wide an element is drawn, or -1 if there is none.
func (p *tab) width(selector string) float64 {
	p.Helper()
	return eval[float64](p, `document.querySelector(%s)?.getBoundingClientRect().width ?? -1`, selector)
}

func (p *tab) click(selector string) {
	p.Helper()
	p.sees(selector)
	at := eval[[2]float64](p, `{
		const element = document.querySelector(%s);
		element.scrollIntoView({ block: 'center' });
		const box = element.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, selector)
	p.do(chromedp.MouseClickXY(at[0], at[1]))
}

// press sends each key's text with its going down, as a keyboard does, so that a page can prevent it.
func (p *tab) press(keys string) {
	p.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		if len(events) == 3 {
			events[0].Text = events[1].Text
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event); err != nil {
				p.Fatal(err)
			}
		}
	}
}

func (p *tab) fragment() string {
	p.Helper()
	return strings.TrimPrefix(eval[string](p, `location.hash`), "#/")
}

func (p *tab) fitsItsWindow() {
	p.Helper()
	if over := eval[int](p, `document.documentElement.scrollWidth - innerWidth`); over > 0 {
		p.Errorf("%s is %d pixels wider than its window", p.fragment(), over)
	}
}
