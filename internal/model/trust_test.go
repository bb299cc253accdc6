package model

import (
	"fmt"
	"strings"
	"testing"
)

func TestResolveAudience(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                            "cluster=east; <nil>",
		"local":                       "cluster=east; <nil>",
		" env , cluster=West,\n env ": "cluster=east, cluster=west, env=prod; <nil>",
		"west, env=test":              "cluster=east, env=test; entry 1 names the property west, which this cluster lacks",
		"env,,env=":                   "cluster=east, env=prod; entry 2 is empty",
		"*":                           `cluster=east; entry 1 has "*", which is no property's name`,
		strings.Repeat("env,", MaxAudience) + "cluster=west": "cluster=east, env=prod; the entries past the limit of 64",
	} {
		audience, err := ResolveAudience(text, "east", map[string]string{"env": "prod"})
		if got := fmt.Sprintf("%s; %v", audience, err); !strings.HasPrefix(got, want) {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func TestParseAcceptFrom(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                "- false <nil>",
		" * ":             "* true <nil>",
		"West, east,west": "east,west true <nil>",
		"western":         "western false <nil>",
		"east west":       `- false entry 1 has "east west", which is no cluster ID`,
		"*, east":         `east false entry 1 has "*"`,
		"-":               `- false entry 1 has "-"`,
		strings.Repeat("east,", MaxAccepted) + "west": "east false the entries past the limit of 256",
	} {
		accepted, err := ParseAcceptFrom(text)
		if got := fmt.Sprintln(accepted, accepted.Takes("west"), err); !strings.HasPrefix(got, want) {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}
