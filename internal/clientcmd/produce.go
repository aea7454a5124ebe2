package clientcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/produce"
	"highwater/internal/clientcmd/recordio"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

const transactionCategory = "Transactions:"

func produceCommand() *cli.Command {
	return &cli.Command{
		Name:      "produce",
		Usage:     "Send one record per line of stdin or a file",
		ArgsUsage: "TOPIC",
		Description: "Exits 0 only if every record was acknowledged. Otherwise it says which lines were not.\n" +
			"With --transactional-id, consumers get the whole input or none of it.\n\n" + examples(
			`echo '1001:"Mouse,23.05"' | highwater produce orders --key-separator :`,
			"highwater produce orders --file orders.csv --transactional-id nightly-import",
			"highwater produce archive --raw --file backup.tar",
			"highwater consume orders --until-end --format json | highwater produce copy --format json",
		),
		Flags: withConnection(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "read `PATH` instead of stdin", TakesFile: true},
			&cli.StringFlag{Name: "key-separator", Usage: "split each line into key and value at the first `SEP` (\\t is a tab)"},
			&cli.StringFlag{Name: "partition", Aliases: []string{"p"}, Usage: "send everything to partition `P`", DefaultText: "by key; 0 with --raw"},
			&cli.StringFlag{Name: "acks", Value: "all", Usage: "wait for `WHOM`: all (committed, never lost), leader or none"},
			repeatableFlag("header", "add the header `KEY=VALUE` to every record", "H"),
			&cli.StringFlag{Name: "compression", Value: "none", Usage: "compress with `CODEC`: none, gzip, snappy, lz4 or zstd"},
			&cli.StringFlag{Name: "format", Value: "text", Usage: "read lines as `FORMAT`: text, or json as consume prints it"},
			switchFlag("raw", "cut any input into records, in one partition, and change no byte"),
			switchFlag("keep-blank", "send blank lines as empty records instead of skipping them"),
			switchFlag("keep-partition", "with --format json, send each record to the partition that it names"),
			&cli.StringFlag{Name: "from-line", Usage: "start at line `N`, to resume after a failure"},
			switchFlag("quiet", "print nothing on success", "q"),
			&cli.StringFlag{
				Name: "transactional-id", Category: transactionCategory,
				Usage: "send everything in one transaction, and end that of any other producer with this `ID`",
			},
			&cli.StringFlag{
				Name: "transaction-timeout", Value: "1m", Category: transactionCategory,
				Usage: "let the cluster abort the transaction `DURATION` after its first record",
			},
		),
		BashComplete: completeWith(topicNames),
		Action:       runProduce,
	}
}

// production is a produce command line, checked.
type production struct {
	topic     string
	options   produce.Options
	raw, json bool
	separator string
	lines     recordio.LineOptions
}

var (
	acksByName = map[string]kgo.Acks{
		"all": kgo.AllISRAcks(), "leader": kgo.LeaderAck(), "none": kgo.NoAck(),
		"-1": kgo.AllISRAcks(), "1": kgo.LeaderAck(), "0": kgo.NoAck(), // Kafka's spellings
	}
	codecByName = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
)

func parseProduction(c *cli.Context) (*production, error) {
	if c.NArg() == 2 {
		return nil, cmdline.Usagef("unexpected argument %q; records come from stdin or --file", c.Args().Get(1))
	}
	topic, topicErr := argument(c, "topic")
	asJSON, formatErr := wantsJSON(c)
	separator, separatorErr := keySeparator(c)
	partition, partitionErr := number(c, "partition", 0, math.MaxInt32, int64(produce.ByKey))
	fromLine, fromErr := number(c, "from-line", 1, math.MaxInt64, 1)
	codec, codecErr := choice(c, "compression", "none", "gzip", "snappy", "lz4", "zstd")
	headers, headerErr := pairs(c, "header")
	acks, acksErr := c.String("acks"), error(nil)
	if _, ok := acksByName[acks]; !ok {
		acks, acksErr = choice(c, "acks", "all", "leader", "none")
	}
	transaction, transactionErr := produceTransaction(c)
	if err := cmp.Or(topicErr, formatErr, separatorErr, partitionErr, fromErr, codecErr, headerErr, acksErr, transactionErr,
		exclude(c, "raw", "key-separator", "keep-blank", "from-line"),
		exclude(c, "keep-partition", "partition"),
		exclude(c, "keep-blank", "key-separator"),
	); err != nil {
		return nil, err
	}

	p := &production{
		topic: topic, raw: c.Bool("raw"), json: asJSON, separator: separator,
		lines: recordio.LineOptions{From: fromLine, KeepBlank: c.Bool("keep-blank")},
		options: produce.Options{
			Partition: types.PartitionID(partition), Acks: acksByName[acks], Compression: codecByName[codec],
			Transaction: transaction, Notify: notifier(c),
		},
	}
	for _, h := range headers {
		p.options.Headers = append(p.options.Headers, kgo.RecordHeader{Key: h.key, Value: []byte(h.value)})
	}
	switch {
	case transaction != nil && p.options.Acks != kgo.AllISRAcks():
		return nil, cmdline.Usagef("--transactional-id needs --acks all")
	case p.json && (p.raw || separator != "" || p.lines.KeepBlank):
		return nil, cmdline.Usagef("--format json cannot be used with --raw, --key-separator or --keep-blank")
	case c.Bool("keep-partition") && !p.json:
		return nil, cmdline.Usagef("--keep-partition needs --format json")
	case c.Bool("keep-partition"):
		p.options.Partition = produce.AsRecorded
	case p.raw:
		// Order holds within a partition only. Always the same one, so that it holds across runs too.
		p.options.Partition = max(p.options.Partition, 0)
	}
	return p, nil
}

func produceTransaction(c *cli.Context) (*produce.Transaction, error) {
	if !c.IsSet("transactional-id") {
		if c.IsSet("transaction-timeout") {
			return nil, cmdline.Usagef("--transaction-timeout needs --transactional-id")
		}
		return nil, nil
	}
	const longest = 24 * units.Day // the protocol has 31 bits of milliseconds
	timeout, err := duration(c, "transaction-timeout", 100*time.Millisecond)
	if timeout > longest {
		err = cmdline.Usagef("--transaction-timeout must be at most %s", units.FormatDuration(longest))
	}
	transaction := &produce.Transaction{ID: c.String("transactional-id"), Timeout: timeout}
	return transaction, cmp.Or(checkName("--transactional-id", transaction.ID), err)
}

func runProduce(c *cli.Context) error {
	p, err := parseProduction(c)
	if err != nil {
		return err
	}
	source := c.App.Reader
	if path := c.String("file"); c.IsSet("file") && path != "-" {
		file, err := openInput(path)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		if p.options.Topic, err = cluster.TopicForWriting(c.Context, p.topic); err != nil {
			return err
		}
		if p.options.Partition >= 0 {
			if err := p.options.Topic.CheckPartition(p.options.Partition); err != nil {
				return err
			}
		}
		if p.options.MaxMessageBytes, err = cluster.MaxMessageBytes(c.Context, p.topic); err != nil {
			return err
		}
		typed := isTerminal(source)
		if typed && !c.Bool("quiet") {
			say(c, "Type one record per line. Ctrl-D ends.")
		}
		input := p.reader(source)
		outcome, err := produce.Run(c.Context, cluster, input, p.options)
		if typed && p.options.Transaction == nil && errors.Is(err, c.Err()) && len(outcome.NotWritten)+len(outcome.Unknown) == 0 {
			err = nil // at a keyboard, Ctrl-C is just another way to end
		}
		if err != nil {
			fmt.Fprint(c.App.ErrWriter, p.account(outcome, input.Unit()))
			return err
		}
		if !c.Bool("quiet") {
			say(c, "%s", p.summary(outcome, input))
		}
		return nil
	})
}

func openInput(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%q is a directory; give --file one file, or pipe several in with cat", path)
	}
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %q: %w; check --file", path, failure.Err)
	}
	return file, err
}

func (p *production) reader(source io.Reader) recordio.Reader {
	limit := p.options.MaxMessageBytes
	lines := p.lines
	switch {
	case p.raw:
		return recordio.NewRawReader(source, produce.RawRecordBytes(limit, p.options.Headers))
	case p.json:
		// An empty header, two bytes when stored, is the most that JSON can inflate.
		const inflation, fields = 12, 4 << 10
		lines.MaxBytes = inflation*limit + fields
		return recordio.NewJSONReader(source, lines)
	}
	lines.MaxBytes = limit + len(p.separator)
	return recordio.NewTextReader(source, p.separator, lines)
}

func (p *production) summary(outcome produce.Outcome, input recordio.Reader) string {
	amount := fmt.Sprintf("%s (%s) to %q", units.Count(outcome.Records, "record"), units.FormatSize(outcome.Bytes), p.topic)
	text := "Produced " + amount + "."
	switch {
	case p.options.Transaction != nil:
		text = "Committed " + amount + "."
	case p.options.Acks == kgo.NoAck():
		text = "Sent " + amount + " without waiting for an acknowledgement."
	}
	if lines, ok := input.(*recordio.LineReader); ok && outcome.Complete && lines.Skipped() > 0 {
		text += fmt.Sprintf(" Skipped %s.", units.Count(lines.Skipped(), "blank line"))
	}
	return text
}

// account says what became of each part of the input after a failure.
func (p *production) account(outcome produce.Outcome, unit string) string {
	if p.options.Transaction != nil {
		return p.accountWhole(outcome)
	}
	var out strings.Builder
	label := "Acknowledged"
	if p.options.Acks == kgo.NoAck() {
		label = "Sent"
	}
	fmt.Fprintf(&out, "%s: %s\n", label, units.Count(outcome.Records, "record"))
	if len(outcome.Unknown) > 0 {
		fmt.Fprintf(&out, "Unknown (may be in the topic, or appear later): %s\n", outcome.Unknown.Describe(unit))
	}
	if len(outcome.NotWritten) > 0 {
		fmt.Fprintf(&out, "Not written: %s\n", outcome.NotWritten.Describe(unit))
	}
	if !outcome.Complete {
		next := max(outcome.Through+1, p.lines.From)
		fmt.Fprintf(&out, "Not sent: everything from %s %d on", unit, next)
		if !p.raw && outcome.Records > 0 && len(outcome.Unknown)+len(outcome.NotWritten) == 0 {
			fmt.Fprintf(&out, " (resume with --from-line %d)", next)
		}
		out.WriteString("\n")
	}
	return out.String()
}

// accountWhole says what became of a transaction after a failure.
func (p *production) accountWhole(outcome produce.Outcome) string {
	transaction := p.options.Transaction
	switch outcome.Fate {
	case produce.InDoubt:
		return fmt.Sprintf("Unknown: either the whole input (%s) is committed, or none of it. Ask `highwater transaction describe` about %q before you use that id again.\n",
			units.Count(outcome.Records, "record"), transaction.ID)
	case produce.Abandoned:
		return fmt.Sprintf("Nothing was committed, or ever will be. The transaction may hold consumers up until its timeout of %s, or until %q is used again.\n",
			units.FormatDuration(transaction.Timeout), transaction.ID)
	}
	return "Nothing was committed.\n"
}
