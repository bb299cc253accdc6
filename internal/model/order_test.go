package model

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestTiersAreReadOrRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                                   "[]",
		"local":                              "[local]",
		" local ,region,\tcluster = West\n":  "[local region cluster=west]",
		"topology.kubernetes.io/region=EU 1": "[topology.kubernetes.io/region=EU 1]",
		"local,,region":                      "tier 2 is empty",
		"local,":                             "tier 2 is empty",
		" ":                                  "tier 1 is empty",
		"local region":                       `tier 1 has "local region", which is no property's name`,
		"local=east":                         `tier 1 has "local", which is no property's name`,
		"region=":                            `tier 1 has "", which is no property's value`,
		"=eu":                                `tier 1 has "", which is no property's name`,
		"a,b,c,d,e,f,g,h,i":                  "it has more than the limit of 8 tiers",
	} {
		tiers, err := ParseTiers(text)
		got := fmt.Sprint(tiers)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestAWeightIsAWholeNumberWithinItsLimits(t *testing.T) {
	t.Parallel()
	for text, good := range map[string]bool{"0": true, "1000": true, "090": true, "ten": false, "-1": false, "1001": false, "0.5": false, "10%": false, "": false} {
		if _, err := ParseWeight(text); (err == nil) != good {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestSavedStateFromBeforeTiersStillPrefersLocalEndpoints(t *testing.T) {
	t.Parallel()
	var got Traffic
	err := json.Unmarshal([]byte(`{"nodeOnly":true,"preferLocal":true}`), &got)
	if err != nil || got != (Traffic{NodeOnly: true, Prefer: Local}) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestCheckAndFailoverAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{"tcp": "", " TCP\n": "", "tcp: SQL": "sql", "tcp:": "!", "http": "!", "tcp:a:b": "!"} {
		if port, err := ParseCheck(text); (err != nil) != (want == "!") || (err == nil && port != want) {
			t.Errorf("%q gives %q, %v", text, port, err)
		}
	}
	for text, want := range map[string]string{"": "false false", "Auto": "false false", "Manual": "true false", "manul": "true true"} {
		if manual, err := ParseFailover(" " + text + "\n"); fmt.Sprint(manual, err != nil) != want {
			t.Errorf("%q gives %t, %v", text, manual, err)
		}
	}
}
