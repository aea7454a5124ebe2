package layout

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"highwater/internal/settings"
	"highwater/internal/units"
)

// figure reads a count, a size or a duration as the manual writes it.
func figure(t *testing.T, text string) int64 {
	t.Helper()
	short := strings.NewReplacer(",", "", " bytes", "", " min", "m", " ", "").Replace(text)
	if d, err := units.ParseDuration(short); err == nil {
		return int64(d)
	}
	n, err := units.ParseSize(short)
	if err != nil {
		t.Errorf("%q is no figure", text)
	}
	return n
}

// namedUnits are the constants of other packages that a limit may use.
var namedUnits = map[string]int64{
	"KiB": units.KiB, "MiB": units.MiB,
	"Millisecond": int64(time.Millisecond), "Second": int64(time.Second), "Minute": int64(time.Minute),
}

// constants holds the expressions of a package's constants, most of which are not exported.
type constants map[string]ast.Expr

func parseConstants(t *testing.T, pattern string) constants {
	paths, _ := filepath.Glob(pattern)
	found := constants{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.CONST && !strings.HasSuffix(path, "_test.go") {
				for _, spec := range decl.Specs {
					for i, value := range spec.(*ast.ValueSpec).Values {
						found[spec.(*ast.ValueSpec).Names[i].Name] = value
					}
				}
			}
		}
	}
	return found
}

func (c constants) evaluate(e ast.Expr) constant.Value {
	switch e := e.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.Ident:
		return c.evaluate(c[e.Name])
	case *ast.SelectorExpr:
		return constant.MakeInt64(namedUnits[e.Sel.Name])
	case *ast.BinaryExpr:
		x, y := c.evaluate(e.X), c.evaluate(e.Y)
		if e.Op != token.SHL {
			return constant.BinaryOp(x, e.Op, y)
		}
		by, _ := constant.Uint64Val(y)
		return constant.Shift(x, e.Op, uint(by))
	}
	return constant.MakeUnknown()
}

func TestTheFixedLimitsAreThoseOfTheCode(t *testing.T) {
	links := regexp.MustCompile(`\[([^\]]+)\]\(\.\./(\S+\.go) "(\w+)"\)`).FindAllStringSubmatch(read(t, "docs", "limits.md"), -1)
	if len(links) == 0 {
		t.Fatal("docs/limits.md names no constant")
	}
	packages := map[string]constants{}
	for _, link := range links {
		text, path, name := link[1], filepath.Join(root, link[2]), link[3]
		dir := filepath.Dir(path)
		if packages[dir] == nil {
			packages[dir] = parseConstants(t, filepath.Join(dir, "*.go"))
		}
		got := packages[dir].evaluate(parseConstants(t, path)[name])
		if got.ExactString() != strconv.FormatInt(figure(t, text), 10) {
			t.Errorf("docs/limits.md says %s, but %s in %s is %v", text, name, link[2], got)
		}
	}
}

func TestTheLimitsThatAreSettingsHaveTheirDefaults(t *testing.T) {
	stated := map[string]string{}
	for _, m := range regexp.MustCompile("`([a-z.]+)` \\(([^)]+)\\)").FindAllStringSubmatch(read(t, "docs", "limits.md"), -1) {
		stated[m[1]] = m[2]
	}
	check := func(key, initial string, required bool) {
		if text, ok := stated[key]; ok && figure(t, text) != figure(t, initial) {
			t.Errorf("docs/limits.md gives %s as %s, but its default is %s", key, text, initial)
		} else if !ok && required {
			t.Errorf("docs/limits.md lacks %s", key)
		}
		delete(stated, key)
	}
	for _, s := range settings.NodeReference() {
		// The others pace a node's own work.
		check(s.Key, s.Default, strings.Contains(s.Key, "max") && !strings.HasPrefix(s.Key, "log.") && !strings.HasPrefix(s.Key, "replica."))
	}
	for _, s := range settings.TopicReference() {
		check(s.NodeKey, s.Default, false)
	}
	for key := range stated {
		t.Errorf("docs/limits.md names %s, which is no setting", key)
	}
}
