package console

import (
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"highwater/internal/access"
	"highwater/internal/types"
)

// maxRows bounds a page of a list.
const maxRows = 500

// request reads a resource's parameters, of which an empty one counts as left out. It keeps the
// first mistake for finish.
type request struct {
	viewer viewer
	topic  string
	unread url.Values
	err    error
}

func newRequest(r *http.Request, v viewer) *request {
	values, err := url.ParseQuery(r.URL.RawQuery)
	parsed := &request{viewer: v, topic: r.PathValue("topic"), unread: values}
	if err != nil {
		parsed.refuse("the query is malformed: %.200s", err)
	}
	return parsed
}

func (r *request) refuse(format string, args ...any) {
	if r.err == nil {
		r.err = fail(http.StatusBadRequest, format, args...)
	}
}

// finish refuses what was not read, lest a misspelt filter pass for one that matches everything.
func (r *request) finish() error {
	for name := range r.unread {
		r.refuse("there is no parameter %.100q here", name)
	}
	return r.err
}

// finishNeeding is finish for a resource that takes a right.
func (r *request) finishNeeding(op access.Operation, on access.Resource) error {
	if err := r.finish(); err != nil {
		return err
	}
	return r.viewer.need(op, on)
}

func (r *request) text(name string) string {
	defer r.unread.Del(name)
	return r.unread.Get(name)
}

// order reads what to sort by: one of some words, the first by default.
func (r *request) order(words ...string) string {
	word := r.text("sort")
	if slices.Contains(words, word) {
		return word
	} else if word != "" {
		r.refuse("sort cannot be %.100q; it takes %s", word, strings.Join(words, ", "))
	}
	return words[0]
}

// optional reads a number that is not negative, or returns nil.
func optional[N ~int32 | ~int64](r *request, name string) *N {
	text := r.text(name)
	n, err := strconv.ParseInt(text, 10, 64)
	if err == nil && n >= 0 && int64(N(n)) == n {
		return new(N(n))
	} else if text != "" {
		r.refuse("%s cannot be %.100q; it takes a whole number, from 0", name, text)
	}
	return nil
}

func (r *request) number(name string, initial, low, high int) int {
	text := r.text(name)
	n, err := strconv.Atoi(text)
	if err == nil && n >= low && n <= high {
		return n
	} else if text != "" {
		r.refuse("%s cannot be %.100q; it takes %d to %d", name, text, low, high)
	}
	return initial
}

// partitionSet holds ranges of partitions. An empty one stands for all.
type partitionSet [][2]types.PartitionID

// partitions reads a list such as 0-3,7.
func (r *request) partitions() (set partitionSet) {
	const most = 500
	text := r.text("partitions")
	for item := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == ' ' }) {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		low, err := strconv.ParseUint(first, 10, 31)
		high, err2 := strconv.ParseUint(last, 10, 31)
		if err != nil || err2 != nil || low > high || len(set) == most {
			r.refuse("partitions cannot be %.100q; it takes up to %d numbers and ranges, such as 0-3,7", text, most)
			return nil
		}
		set = append(set, [2]types.PartitionID{types.PartitionID(low), types.PartitionID(high)})
	}
	return set
}

func (s partitionSet) has(p types.PartitionID) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(r [2]types.PartitionID) bool { return r[0] <= p && p <= r[1] })
}

// list returns the partitions in order, but stops once it has more than most.
func (s partitionSet) list(most int) (all []types.PartitionID) {
	seen := map[types.PartitionID]bool{}
	for _, r := range s {
		for p := int64(r[0]); p <= int64(r[1]) && len(all) <= most; p++ {
			if id := types.PartitionID(p); !seen[id] {
				seen[id], all = true, append(all, id)
			}
		}
	}
	slices.Sort(all)
	return all
}

// filter reads a text to look for, and returns a test of whether any of some names holds it.
func (r *request) filter() func(names ...string) bool {
	sought := strings.ToLower(r.text("filter"))
	return func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(name), sought) })
	}
}

// paging says which rows of a list are wanted, or were given.
type paging struct {
	Page  int `json:"page"`
	Limit int `json:"limit"`
	// Matched counts the rows that pass the filters, and Total all.
	Matched int `json:"matched"`
	Total   int `json:"total"`
}

func (r *request) paging(prefix string, limit int) paging {
	return paging{Page: r.number(prefix+"page", 1, 1, math.MaxInt32), Limit: r.number(prefix+"limit", limit, 1, maxRows)}
}

// list is one page of rows.
type list[Row any] struct {
	paging
	Rows []Row `json:"rows"`
}

// pageOf filters and orders items, which it leaves as they are, and makes rows of one page. A page
// past the end is the last, as a list may shrink while it is watched.
func pageOf[Item, Row any](items []Item, p paging, keep func(*Item) bool, order func(a, b *Item) int, row func(*Item) Row) list[Row] {
	var matched []*Item
	for i := range items {
		if keep(&items[i]) {
			matched = append(matched, &items[i])
		}
	}
	if order != nil {
		slices.SortStableFunc(matched, order)
	}
	p.Matched, p.Total = len(matched), len(items)
	p.Page = max(1, min(p.Page, (p.Matched+p.Limit-1)/p.Limit))
	return list[Row]{p, each(matched[(p.Page-1)*p.Limit:min(p.Page*p.Limit, p.Matched)], row)}
}

// each converts items. The result is never nil, so its JSON is never null.
func each[Item, Row any](items []Item, row func(Item) Row) []Row {
	rows := make([]Row, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	return rows
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }
