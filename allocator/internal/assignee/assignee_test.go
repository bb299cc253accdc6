package assignee

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

var (
	four = []model.Family{model.IPv4}
	six  = []model.Family{model.IPv6}
	both = []model.Family{model.IPv6, model.IPv4}
)

func TestWhichFamiliesAnAssigneeIsGiven(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		assignee  Assignee
		had, want []model.Family
	}{
		"the default":                   {assignee: Assignee{Policy: Assign}, want: four},
		"what it had, over the default": {assignee: Assignee{Policy: Assign}, had: six, want: six},
		"none beside its own":           {assignee: Assignee{Policy: Assign, Addrs: model.SplitAddrs("fd00::1")}},
		"what it asks for and lacks":    {assignee: Assignee{Policy: Assign, Families: both, Addrs: model.SplitAddrs("243.0.0.1")}, want: six},
		"only what it had":              {assignee: Assignee{Policy: RestoreOnly, Families: both}, had: four, want: four},
		"none if it is ignored":         {assignee: Assignee{Families: both}, had: four},
	} {
		got := test.assignee.Missing(test.had, model.IPv4)
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyOurOwnAddressesAreReorderedOrTakenBack(t *testing.T) {
	t.Parallel()
	addrs := model.SplitAddrs("243.0.0.1,fd00::1")
	for _, test := range []struct {
		families []model.Family
		ours     bool
		want     string
	}{
		{both, true, "fd00::1,243.0.0.1"},
		{both, false, "243.0.0.1,fd00::1"},
		{six, true, "fd00::1"},
		{six, false, "243.0.0.1,fd00::1"},
	} {
		a := Assignee{Addrs: addrs, Families: test.families}
		got := model.JoinAddrs(a.Arrange(nil, func(netip.Addr) bool { return test.ours }))
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
