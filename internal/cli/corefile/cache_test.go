package corefile

import (
	"strings"
	"testing"
)

func TestACacheThatOverstaysTheTTLIsNamed(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		cache string
		ttl   int
		want  string
	}{
		{"", 1, ""},
		{"cache 30", 5, ""},
		{"cache {\nsuccess 9984 30\ndenial 9984 5 5\nprefetch 10\n}", 5, ""},
		{"cache 30 {\nserve_stale 1h immediate\n}", 5, "serve_stale"},
		{"cache { serve_stale\n}", 5, "serve_stale"},
		{"cache 30 local {\nkeepttl\n}", 5, "keepttl"},
		{"cache {\nsuccess 9984 300 60\n}", 5, "a minimum TTL of 60 s"},
		{"cache 20 {\nsuccess 9984 40 60\n}", 5, "a minimum TTL of 40 s"},
		{"cache {\nsuccess 9984 300 60\n}", 60, ""},
		{"cache 30", 1, "a minimum TTL of 5 s"},
		{"cache {\nsuccess 9984 30 0\n}", 1, ""},
		{"cache 30 example.com {\nserve_stale\n}", 5, ""},
		{"cache {\ndisable success cluster.local\nserve_stale\n}", 5, ""},
		{"cache {\ndisable denial\ndisable success example.com\nserve_stale\n}", 5, "serve_stale"},
	} {
		file := mustParse(t, "cluster.local:53 {\n"+test.cache+"\nforward . 10.96.0.10\n}\n.:53 {\ncache {\nserve_stale\n}\n}\n")
		got := file.OverstaysTTL("svc.cluster.local.", test.ttl)
		if !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%q with a TTL of %d: got %q, want %q", test.cache, test.ttl, got, test.want)
		}
	}
}
