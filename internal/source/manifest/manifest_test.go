package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestYAMLMeansWhatItDoesToKubectl(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{a: yes, b: "yes", c: 010, d: '1', e: , f: 2026-01-01}`: `{"a":true,"b":"yes","c":8,"d":"1","e":null,"f":"2026-01-01"}`,
		`{a: 1, a: 2}`:                                          `{"a":2}`,
		`{a: &x {b: 1, c: 1}, c: 2, <<: *x}`:                    `{"a":{"b":1,"c":1},"b":1,"c":2}`,
		`{a: &x {b: 1}, c: &y {b: 2, d: 2}, e: {<<: [*x, *y]}}`: `{"a":{"b":1},"c":{"b":2,"d":2},"e":{"b":1,"d":2}}`,
		`{off: Y, 010: !!bool no, a: !!str on, b: !Ref 1}`:      `{"8":false,"a":"on","b":"1","false":true}`,
		">\n  one\n  two\n    three\n":                          `"one two\n  three\n"`,
		"|\n  one\n   two\n":                                    `"one\n two\n"`,
	} {
		var got struct{ X json.RawMessage }
		err := Parse("a.yaml", []byte("apiVersion: v1\nkind: K\nx: "+text), func(object Object) error { return Decode(object, &got) })
		if err != nil || string(got.X) != want {
			t.Errorf("%s: got %s, %v", text, got.X, err)
		}
	}
}

func TestAWrongValueInJSONIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	const text = "{\"kind\":\"List\"}\n{\"kind\":\"List\",\"items\":[\n\t{\"apiVersion\":\"a\\/v1\",\"kind\":\"K\",\n\t\"ports\":[1,\n\t\"two\"]}]}"
	err := Parse("a.json", []byte(text), func(object Object) error {
		return Decode(object, &struct {
			Ports []int `json:"ports"`
		}{})
	})
	if err == nil || err.Error() != "a.json:5: ports must be of type int, not string" {
		t.Errorf("got %v", err)
	}
}

// listOf returns a List of 101 items, each with that many ports, followed by the text last. The items start at an indent.
func listOf(ports int, indent, last string) string {
	item := indent + "- apiVersion: v1\n" + indent + "  kind: K\n\n# a note\n" + indent + "  ports: [" + strings.Repeat("1,", ports) + "]\n"
	return "apiVersion: v1\nitems: # all\n" + strings.Repeat(item, 101) + last + "kind: List\n"
}

// manyPorts makes listOf return a List that is past the limit for one object.
const manyPorts = maxObjectValues / 100

func countObjects(text string) (count int, err error) {
	err = Parse("a.yaml", []byte(text), func(object Object) error {
		count++
		return Decode(object, &struct {
			Ports []int `json:"ports"`
		}{})
	})
	return count, err
}

func TestAListMayBeLargerThanOneObject(t *testing.T) {
	t.Parallel()
	const other = "apiVersion: v1\nkind: K\n"
	for form, text := range map[string]string{
		"as kubectl prints it": other + "---\n" + listOf(manyPorts, "", "") + "---\n" + other,
		"in flow style":        "kind: List\nitems: [" + strings.Repeat("{apiVersion: v1, kind: K, ports: ["+strings.Repeat("1,", 1000)+"]},", 103) + "]",
		"indented, with CRLF":  strings.ReplaceAll(listOf(2, "  ", "  - {apiVersion: v1, kind: K}\n")+"--- \n"+other, "\n", "\r\n"),
	} {
		count, err := countObjects(text)
		if count != 103 || err != nil {
			t.Errorf("%s: %d objects, %v", form, count, err)
		}
	}
}

func TestAnErrorInOrAfterAListHasItsLine(t *testing.T) {
	t.Parallel()
	for want, text := range map[string]string{
		"a.yaml:510: ports must be of type []int, not string": listOf(2, "", "- apiVersion: v1\n  kind: K\n  ports: a\n"),
		"a.yaml:2: a %TAG prefix is past the limit":           "\n%TAG ! " + strings.Repeat("t", 101) + "\n---\n" + listOf(2, "", ""),
		"a.yaml:509: mapping values are not allowed":          listOf(2, "", "- a: 1\n  b: c: d\n"),
		"a.yaml:510: this is not a Kubernetes object":         listOf(2, "", "") + "---\ntext\n",
	} {
		_, err := countObjects(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnObjectPastTheLimitsIsRefused(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: v1\nkind: K\n"
	flat := "[" + strings.Repeat("1,", maxObjectValues) + "1]"
	const tooLarge, aliases = "an object is past the limit of 100000 values", "YAML aliases expand past the limit"
	for _, file := range []struct{ form, text, want string }{
		{"a flat list", head + "a: " + flat, "a.yaml:1: " + tooLarge},
		{"a block list", head + "a:\n" + strings.Repeat("-\n", maxObjectValues), "a.yaml:1: " + tooLarge},
		{"by its aliases", head + "a: &a [" + strings.Repeat("1,", 1000) + "]\nb: [" + strings.Repeat("*a,", 100) + "]", "a.yaml:1: " + tooLarge},
		{"items, but no list", strings.Replace(listOf(manyPorts, "", ""), "kind: List", "kind: K", 1), "a.yaml:1: " + tooLarge},
		{"an item of a list", listOf(2, "", "- {apiVersion: v1, kind: K, a: "+flat+"}\n"), "a.yaml:508: " + tooLarge},
		{"JSON", `{"apiVersion":"v1","kind":"K","a":` + flat + "}", "a.yaml:1: " + tooLarge},
		{"aliases of a long string", head + "a: &a " + strings.Repeat("<", 1<<20) + "\nb: [*a, *a, *a, *a, *a]", "a.yaml:4: " + aliases},
		{"a mapping that merges itself", head + "a: &a {<<: *a}", "a.yaml:3: nested past the limit"},
		{"a list that contains itself", "&a {kind: List, items: [*a]}", "a.yaml:1: nested past the limit"},
	} {
		_, err := countObjects(file.text)
		if err == nil || !strings.HasPrefix(err.Error(), file.want) {
			t.Errorf("%s: got %v, want %q", file.form, err, file.want)
		}
	}
}

func TestAListMayHaveDirectivesAndShareAnchors(t *testing.T) {
	t.Parallel()
	const other = "apiVersion: v1\nkind: K\n"
	shared := "- {apiVersion: v1, kind: K, ports: &ports [1, 2]}\n- &item {apiVersion: v1, kind: K, ports: *ports}\n"
	spread := func(last string) string { return strings.Replace(listOf(2, "", last), "# all\n", "# all\n"+shared, 1) }
	for form, text := range map[string]string{
		"%YAML":                    "# saved\n%YAML 1.1\n# by hand\n---\n" + listOf(2, "", "") + "...\n%YAML 1.1\n---\n" + other + "---\n" + other + "---\n" + other,
		"%TAG":                     "%TAG !y! tag:yaml.org,2002:\n---\n" + spread("- {apiVersion: v1, kind: K, ports: [!y!int 1]}\n"),
		"an item's anchor":         spread("- apiVersion: v1\n  kind: K\n  ports: *ports\n"),
		"a whole item":             spread("- *item\n"),
		"a merge, with CRLF":       strings.ReplaceAll(spread("- <<: *item\n  note: '*ports *unknown'\n"), "\n", "\r\n"),
		"an anchor before items":   "x: &item {apiVersion: v1, kind: K}\n" + listOf(2, "  ", strings.Repeat("  - *item\n", 3)),
		"an anchor set many times": strings.ReplaceAll(spread("- *item\n"), "ports: [1,1", "ports: &again [1,1"),
	} {
		count, err := countObjects(text)
		if count != 104 || err != nil {
			t.Errorf("%s: %d objects, %v", form, count, err)
		}
	}

	var last []int
	err := Parse(
		"a.yaml",
		[]byte(spread("- {apiVersion: v1, kind: K, ports: &ports [3]}\n- {apiVersion: v1, kind: K, ports: *ports}\n")),
		func(o Object) error {
			return Decode(o, &struct {
				Ports *[]int `json:"ports"`
			}{&last})
		},
	)
	if !slices.Equal(last, []int{3}) || err != nil {
		t.Errorf("an anchor that is set again gives %v, %v", last, err)
	}
}

func TestAnErrorNamesItsLineAndItsCause(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: v1\nkind: K\n"
	for want, text := range map[string]string{
		"a.yaml:4: ports must be of type []int":               head + "x: &a b\nports: *a\n",
		"a.yaml:3: << can merge only mappings":                head + "<<: base\n",
		"a.yaml:2: items must be a list":                      "kind: List\nitems: 1\n",
		"a.yaml:1: the object needs a kind and an apiVersion": "apiVersion: 1\nkind: K\n",
	} {
		_, err := countObjects(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBrokenJSONIsReportedAsJSON(t *testing.T) {
	t.Parallel()
	for want, text := range map[string]string{"a.json:2: unexpected EOF": "{\n\"a\":", "a.json:2: invalid character ']'": "{\n\"a\":1]"} {
		err := Parse("a.json", []byte(text), func(Object) error { return fmt.Errorf("an object was found in %q", text) })
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
