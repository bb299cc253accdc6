package output

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
)

// leastPause is the shortest time between two readings of a watch. A slow reading makes the pause longer, to spare a large cluster.
const leastPause = 2 * time.Second

// List is a result that can be shown as a table with one row for each item, as `kubectl get` shows its own.
type List[T any] struct {
	Result T
	Header []string
	Rows   []Row
	// State is the index of the column in which a watch shows Deleted for a row that has gone.
	State int
	// Ages are the indexes of the columns that change with time alone. A watch does not print a row again for those.
	Ages []int
	// AsText prints the whole result, which may be more than the table.
	AsText func()
}

// Row is one item of a List.
type Row struct {
	// Key identifies the row from one reading to the next.
	Key string
	// Name is what -o name prints.
	Name  string
	Cells []string
}

// Table returns the header and the rows.
func (l List[T]) Table() [][]string {
	table := [][]string{l.Header}
	for _, row := range l.Rows {
		table = append(table, row.Cells)
	}
	return table
}

// ShowList is Show with -o name and --no-headers, which give only the rows.
func ShowList[T any](p *Printer, list List[T]) error {
	switch {
	case p.Format == Name:
		for _, row := range list.Rows {
			fmt.Fprintln(p.Out, logs.Printable(row.Name))
		}
	case p.NoHeaders:
		p.writeColumns(list.Table()[1:], make([]int, len(list.Header)))
	default:
		return Show(p, list.Result, list.AsText)
	}
	return nil
}

// Watch prints a list, and then the rows that change, until ctx ends. A format for programs gets the whole result at each change. An
// error in the first reading ends the watch, and a later one is only a warning.
func Watch[T any](ctx context.Context, p *Printer, read func(context.Context) (List[T], error)) error {
	var w watch[T]
	for {
		began := time.Now()
		list, err := read(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && w.last == nil:
			return err
		case err != nil:
			p.Warn("what is shown may be out of date, and is being read again: %v", err)
		default:
			if err := w.showChanges(p, list); err != nil {
				return err
			}
		}
		p.warnedBefore, p.warned = p.warned, nil
		if !run.Sleep(ctx, max(leastPause, 2*time.Since(began))) {
			return nil
		}
	}
}

type watch[T any] struct {
	last   *List[T]
	widths []int
}

func (w *watch[T]) showChanges(p *Printer, list List[T]) error {
	first := w.last == nil
	last := cmp.Or(w.last, &List[T]{})
	w.last = &list
	changes := list
	changes.Rows = list.changedSince(last.Rows)
	switch {
	case p.Format == Name:
		return ShowList(p, changes)
	case p.Format.IsText():
		table := changes.Table()
		if first {
			w.widths = make([]int, len(list.Header))
		}
		if !first || p.NoHeaders {
			table = table[1:]
		}
		p.writeColumns(table, w.widths)
	case first || !reflect.DeepEqual(last.Result, list.Result):
		return Show(p, list.Result, nil)
	}
	return nil
}

func (l List[T]) changedSince(earlier []Row) (changed []Row) {
	unmatched := map[string]Row{}
	for _, row := range earlier {
		unmatched[row.Key] = row
	}
	for _, row := range l.Rows {
		before, known := unmatched[row.Key]
		if !known || !slices.Equal(l.withoutAges(before), l.withoutAges(row)) {
			changed = append(changed, row)
		}
		delete(unmatched, row.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(unmatched)) {
		unmatched[key].Cells[l.State] = "Deleted"
		changed = append(changed, unmatched[key])
	}
	return changed
}

func (l List[T]) withoutAges(row Row) []string {
	cells := slices.Clone(row.Cells)
	for _, column := range l.Ages {
		cells[column] = ""
	}
	return cells
}
