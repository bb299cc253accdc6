package imports

import (
	"fmt"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func TestChooseFamilies(t *testing.T) {
	t.Parallel()
	four, six := []model.Family{model.IPv4}, []model.Family{model.IPv6}
	both := []model.Family{model.IPv6, model.IPv4}
	for name, test := range map[string]struct {
		exported, cluster []model.Family
		addrs, want       string
	}{
		"cut to the cluster's":            {both, four, "", "{[IPv4] [IPv4] false}"},
		"none of the cluster's":           {six, four, "", "{[IPv6] [IPv4] true}"},
		"the cluster's are not known":     {both, nil, "", "{[IPv6 IPv4] [] false}"},
		"the exports name none":           {nil, four, "", "{[] [IPv4] false}"},
		"in step with its address":        {both, both, "243.0.0.1", "{[IPv4 IPv6] [IPv6 IPv4 IPv4] false}"},
		"a pool's address keeps a family": {both, four, "fd00::1,243.0.0.1", "{[IPv6 IPv4] [IPv4 IPv6 IPv4] false}"},
		"unless nobody exports it":        {four, four, "fd00::1", "{[IPv4] [IPv4] false}"},
	} {
		choice := chooseFamilies(test.exported, test.cluster, model.SplitAddrs(test.addrs))
		got := fmt.Sprintf("{%v %v %t}", choice.listed, choice.importable, choice.unsupported)
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
