package output

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

// listOf makes a row of each NAME/STATE/AGE.
func listOf(p *Printer, text string) List[map[string]string] {
	list := List[map[string]string]{Result: map[string]string{}, Header: []string{"NAME", "STATE", "AGE"}, State: 1, Ages: []int{2}}
	for row := range strings.FieldsSeq(text) {
		cells := strings.Split(row, "/")
		list.Result[cells[0]] = cells[1]
		list.Rows = append(list.Rows, Row{Key: cells[0], Name: "thing/" + cells[0], Cells: cells})
	}
	list.AsText = func() {
		p.Table(list.Table())
		p.Say("More.")
	}
	return list
}

func TestEachFormatOfAList(t *testing.T) {
	t.Parallel()
	for want, p := range map[string]*Printer{
		"NAME   STATE   AGE\na      up      <none>\nb      \\x1b    2s\nMore.\n": {},
		"a   up     <none>\nb   \\x1b   2s\n":                                    {NoHeaders: true},
		"thing/a\nthing/b\n":                                                     {Format: Name},
		"a: up\nb: \"\\e\"\n":                                                    {Format: YAML},
		"up,":                                                                    {Format: "jsonpath={.a},{.absent}"},
	} {
		var got strings.Builder
		p.Out = &got
		if err := ShowList(p, listOf(p, "a/up/ b/\x1b/2s")); err != nil || got.String() != want {
			t.Errorf("got %q and the error %v, want %q", &got, err, want)
		}
	}
}

func TestAWatchPrintsWhatChangesAndOutlastsAnError(t *testing.T) {
	t.Parallel()
	for format, want := range map[Format]string{
		Text:             "NAME   STATE   AGE\na      up      1s\nb      up      1s\nb      down    9s\na      Deleted   9s\n",
		Name:             "thing/a\nthing/b\nthing/b\nthing/a\n",
		YAML:             "a: up\nb: up\n---\na: up\nb: down\n---\nb: down\n",
		"jsonpath={.b},": "up,down,down,",
	} {
		synctest.Test(t, func(t *testing.T) {
			var got, warnings strings.Builder
			p := &Printer{Out: &got, ErrOut: &warnings, Format: format}
			readings := []string{"a/up/1s b/up/1s", "a/up/3s b/up/3s", "", "", "a/up/9s b/down/9s", "b/down/11s", ""}
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			err := Watch(ctx, p, func(context.Context) (list List[map[string]string], err error) {
				if readings[0] == "" {
					err = io.EOF
				}
				list, readings = listOf(p, readings[0]), readings[1:]
				if len(readings) == 0 {
					interrupt()
				}
				return list, err
			})
			if err != nil || got.String() != want || strings.Count(warnings.String(), "EOF") != 1 {
				t.Errorf("-o %s: got %q, the warnings %q and the error %v", format, &got, &warnings, err)
			}
		})
	}
}
