package clientcmd

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

func TestProduce(t *testing.T) {
	t.Parallel()
	s := startShell(t)

	s.subtest("keys land where Java puts them", func(s shell) {
		const topic, orders = "kafka.learning.orders", "1001:\"Mouse,23.05\"\n1002:\"Keyboard,10.00\"\n"
		s.ok("topic create " + topic + " --partitions 3")
		s.feed(orders+"1003:c\n1005:e\n", "produce "+topic+" --key-separator :", "Produced 4 records")
		for partition, want := range []string{orders, "1003:c\n", "1005:e\n"} {
			s.prints(fmt.Sprintf("consume %s --until-end --print-key --key-separator : --partition %d", topic, partition), want)
		}
		s.fails("x\n", "produce "+topic+" --partition 3", "choose one from 0 to 2")
	})

	s.subtest("a file from Windows", func(s shell) {
		path := filepath.Join(s.TempDir(), "orders.txt")
		if err := os.WriteFile(path, []byte("\xff\xfe\xe9\x00\r\x00\n\x00\r\x00\n\x00b\x00"), 0o600); err != nil {
			s.Fatal(err)
		}
		s.ok("topic create windows")
		s.feed("", "produce windows --file "+path, "Produced 2 records", "Skipped 1 blank line")
		s.prints("consume windows --until-end", "é\nb\n")
	})

	s.subtest("a bad line stops the input, which can be resumed", func(s shell) {
		s.ok("topic create resumed")
		s.fails("a:1\nb:2\nc=3\nd:4\n", "produce resumed --key-separator :", "line 3 has no key separator", "Acknowledged: 2 records", "--from-line 3")
		s.feed("a:1\nb:2\nc:3\nd:4\n", "produce resumed --key-separator : --from-line 3")
		s.prints("consume resumed --until-end", numbers(1, 4))
	})

	s.subtest("the topic's size limit holds, whatever it is", func(s shell) {
		line := func(size int) string { return strings.Repeat("x", size) + "\n" }
		s.ok("topic create sized")
		s.fails(line(900_000)+line(1_048_588)+"after\n", "produce sized", "line 2 does not fit", "max.message.bytes of 1048588")
		s.ok("topic alter sized --set max.message.bytes=3MiB")
		s.feed(line(3_000_000), "produce sized")
		s.ok("topic alter sized --set max.message.bytes=1KiB")
		s.fails(line(950)+line(951), "produce sized", "line 2 does not fit", "Acknowledged: 1 record")
		s.feed(numbers(1, 1000), "produce sized")
		s.feed(noise(10_000), "produce sized --raw")
		want := line(900_000) + line(3_000_000) + line(950) + numbers(1, 1000)
		s.prints("consume sized --max 1003", want)
		s.prints("consume sized --from 1003 --raw --until-end", noise(10_000))
	})

	s.subtest("raw input keeps its order in a topic of many partitions", func(s shell) {
		data := "\xff\xfe\r\n" + noise(3<<20)
		s.ok("topic create archive --partitions 3")
		s.feed(data[:1<<20], "produce archive --raw")
		s.feed(data[1<<20:], "produce archive --raw")
		s.prints("consume archive --raw --until-end", data)
	})

	s.subtest("every codec and acks", func(s shell) {
		s.ok("topic create mixed")
		flags := []string{"--compression gzip", "--compression snappy", "--compression lz4", "--compression zstd", "--acks leader", "--acks none"}
		for i, flag := range flags {
			s.feed(numbers(i*5000+1, (i+1)*5000), "produce mixed "+flag)
		}
		s.prints("consume mixed --max 30000", numbers(1, 30000))
		s.prints("consume mixed --from 19999 --max 1 --template %a{compression}", "zstd")
	})

	s.subtest("JSON copies exactly", func(s shell) {
		records := func(topic string) string {
			return strings.ReplaceAll(`{"topic":"T","partition":0,"offset":0,"timestamp":1700000000123,"key":null,"value":"","headers":[]}
{"topic":"T","partition":0,"offset":1,"timestamp":0,"key":"","value":null,"headers":[{"key":"h","value":null},{"key":"h","value":""}]}
{"topic":"T","partition":1,"offset":0,"timestamp":5,"key_base64":"/wA=","value":"a\n\"é\u0000","headers":[{"key_base64":"/w==","value_base64":"gA=="}]}
`, `"T"`, `"`+topic+`"`)
		}
		s.ok("topic create copy --partitions 2")
		s.feed(records("original"), "produce copy --format json --keep-partition")
		if got := sortedLines(s.ok("consume copy --until-end --format json")); got != records("copy") {
			s.Fatalf("got:\n%swant:\n%s", got, records("copy"))
		}
	})

	s.subtest("headers", func(s shell) {
		s.ok("topic create tagged")
		s.feed("v\n", "produce tagged --header a=1,2=3 --header a=")
		holds(s.T, s.ok("consume tagged --until-end --format json"), `"headers":[{"key":"a","value":"1,2=3"},{"key":"a","value":""}]`)
	})

	s.subtest("a slow pipe is passed on at once", func(s shell) {
		s.ok("topic create slow")
		consumer := s.spawn("consume slow")
		producer, stdin := s.spawnFed("produce slow")
		for _, line := range []string{"first\n", "second\n"} {
			if _, err := io.WriteString(stdin, line); err != nil {
				s.Fatal(err)
			}
			consumer.WaitFor(line)
		}
		producer.Signal(syscall.SIGINT)
		s.ends(producer.Wait(), 1, "Acknowledged: 2 records", "from line 3 on", "interrupted")
	})
}
