package profile

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"current":"a","profiles":{"a":{"brokers":"h:1"},"b":null}}`))
	f.Add([]byte(`{"current":"gone"}`))
	f.Add([]byte(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := parse(data)
		if err != nil {
			return
		}
		if _, err := file.Get(file.Current); file.Current != "" && err != nil {
			t.Fatal(err)
		}
		saved, err := json.Marshal(file)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := parse(saved); err != nil || !reflect.DeepEqual(again, file) {
			t.Fatalf("%+v came back as %+v, %v", file, again, err)
		}
	})
}

func TestAMistakeHasItsLine(t *testing.T) {
	for _, third := range []string{`"a": {"tls": true}`, `"a": {"tls": "true",}`} {
		if _, err := parse([]byte("\r\n{\"profiles\": {\r\n" + third + "\r\n}}")); err == nil || !strings.HasPrefix(err.Error(), "line 3:") {
			t.Errorf("%s: got %v", third, err)
		}
	}
}

func TestANewerFileIsRefused(t *testing.T) {
	if _, err := parse([]byte(`{"format_version": 2, "profiles": []}`)); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}
