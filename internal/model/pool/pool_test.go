package pool

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func TestCandidatesAreEachUsableAddressOnce(t *testing.T) {
	t.Parallel()
	for cidrs, want := range map[string]string{
		"10.0.0.0/30":              "10.0.0.1,10.0.0.2",
		"10.0.0.252/30 fd00::/126": "10.0.0.253,10.0.0.254,fd00::1,fd00::2,fd00::3",
		"255.255.255.252/30":       "255.255.255.253,255.255.255.254",
	} {
		ranges, err := Parse(strings.Fields(cidrs))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"a", "b", "c", "d"} {
			var got []netip.Addr
			for _, prefix := range ranges {
				got = slices.AppendSeq(got, Candidates(prefix, model.Key{Name: name}))
			}
			slices.SortFunc(got, netip.Addr.Compare)
			if model.JoinAddrs(got) != want || ranges.Size() != float64(len(got)) {
				t.Errorf("%s: got %v and size %v, want %s", cidrs, got, ranges.Size(), want)
			}
		}
	}
}

// The order must never change: allocators that race for one service claim the same address only if they all choose alike.
func TestFirstChoiceIsStable(t *testing.T) {
	t.Parallel()
	for cidr, want := range map[string]string{"243.0.0.0/16": "243.0.61.42", "fd00:243::/64": "fd00:243::5:27df:8383:7dee"} {
		for addr := range Candidates(netip.MustParsePrefix(cidr), model.Key{Namespace: "demo", Name: "web"}) {
			if addr.String() != want {
				t.Errorf("in %s: got %s, want %s", cidr, addr, want)
			}
			break
		}
	}
}
