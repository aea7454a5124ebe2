package partition

import (
	"bytes"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"highwater/partition/seglog"
)

func FuzzDonorCallsAndExtensions(f *testing.F) {
	f.Add(encodeRequest(testGroup, [3]uint64{7, 900, 2}))
	f.Add(encodeAnswer(time.Second, []byte{9}))
	f.Add(extensions(markToken, 7))
	f.Fuzz(func(t *testing.T, b []byte) {
		if group, args, err := decodeRequest(b); err == nil {
			if again, same, err := decodeRequest(encodeRequest(group, args)); err != nil || again != group || same != args {
				t.Fatalf("%v %v came back as %v %v, %v", group, args, again, same, err)
			}
		}

		pause, in := decodeAnswer(b)
		if rest := in.Rest(); in.Finish() == nil {
			if again, in := decodeAnswer(encodeAnswer(pause, rest)); again != pause || !bytes.Equal(in.Rest(), rest) {
				t.Fatalf("the answer %x changes on its way", b)
			}
		}

		want := b
		if len(b) != extensionsSize {
			want = extensions(byte(seglog.KindEmpty), 0)
		}
		if got := extensions(parseExtensions(&raft.Log{Extensions: b})); !bytes.Equal(got, want) {
			t.Fatalf("the extensions %x read as %x", b, got)
		}
	})
}
