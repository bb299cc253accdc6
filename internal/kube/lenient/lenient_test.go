package lenient

import (
	"fmt"
	"testing"
	"time"
)

type object struct {
	Name  string `json:"name"`
	Ports []struct {
		Port int32 `json:"port"`
	} `json:"ports"`
	Status struct {
		Since *time.Time `json:"since"`
		Count int32      `json:"count"`
	} `json:"status"`
}

func TestOnlyTheUnusablePartsAreDropped(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		json, kept, dropped string
		mistyped            bool
	}{
		{json: `{"name":"a","ports":[{"port":1}]}`, kept: "{a [{1}] {<nil> 0}}", dropped: "[]"},
		{
			json:    `{"ports":[{"port":1},{"port":2147483648},{"port":3}],"name":"a"}`,
			kept:    "{a [{1} {3}] {<nil> 0}}",
			dropped: "[ports[1].port, whose value 2147483648 cannot be read]",
		},
		{
			json:    `{"status":{"since":"2026-01-01t00:00:00z","count":2},"name":"a"}`,
			kept:    "{a [] {<nil> 2}}",
			dropped: `[status.since, whose value "2026-01-01t00:00:00z" cannot be read]`,
		},
		{json: `{"ports":7,"name":"a"}`, kept: "{a [] {<nil> 0}}", dropped: "[ports, whose value 7 cannot be read]", mistyped: true},
	} {
		var got object
		parts, err := Unmarshal([]byte(test.json), &got)
		if err != nil || fmt.Sprint(got) != test.kept || fmt.Sprint(parts) != test.dropped {
			t.Errorf("%s: kept %v, dropped %v, %v", test.json, got, parts, err)
		}
		if len(parts) > 0 && parts[0].Mistyped() != test.mistyped {
			t.Errorf("%s: mistyped is %t", test.json, parts[0].Mistyped())
		}
	}
}

func TestWhatIsNoObjectIsAnError(t *testing.T) {
	t.Parallel()
	for _, text := range []string{`{"name":`, `[1]`, `"a"`} {
		_, err := Unmarshal([]byte(text), &object{})
		if err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
