package traffic

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
)

func TestManualFailover(t *testing.T) {
	t.Parallel()
	const order, both = "cluster=west, cluster=east", "east http, west http"
	for name, test := range map[string]struct {
		prefer, members, slices string
		// gets has the clusters whose ready endpoints get traffic, and reasons has each cluster's reason.
		gets, reasons string
	}{
		"all is well":                 {order, "", both, "west", "standby chosen"},
		"the primary is dead":         {order, "west=silent,west=unreachable", both, "west", "standby last_resort"},
		"it is not ready":             {order, "", "east http, west http unready", "", "standby none_ready"},
		"its export is missing":       {order, "", "east http", "", "standby"},
		"it is drained":               {order, "west=drained", both, "east", "chosen drained"},
		"and its export is gone":      {order, "west=drained", "east http", "east", "chosen"},
		"the new primary dies":        {order, "east=unreachable,west=drained", both, "east", "last_resort drained"},
		"or is not ready":             {order, "west=drained", "east http unready, west http", "", "none_ready drained"},
		"both are drained":            {order, "east=drained,west=drained", both, "", "drained drained"},
		"the next is not listed":      {"cluster=west", "west=drained", both, "east", "chosen drained"},
		"health counts within a tier": {"cluster=north", "east=silent,north=drained", both, "west", "unhealthy chosen"},
		"the order cannot be read":    {"", "", both, "", "standby standby"},
	} {
		for _, kind := range []string{"", "headless"} {
			service := serviceOf(kind, test.members, test.slices)
			service.Import.Traffic = model.Traffic{Prefer: test.prefer, Manual: true, MinReady: 5}
			decision := Decide(service, "east")
			var gets, reasons []string
			for _, slice := range service.Slices {
				isRouted := len(decision.Ports(slice)) > 0
				if isRouted && slice.Endpoints[0].Ready {
					gets = append(gets, slice.Cluster)
				}
				if decision.MayLinger(slice) || decision.LeftOut(slice) == isRouted || decision.InAnswers(slice) != (isRouted && kind != "") {
					t.Errorf("%s: %q is shown wrongly to proxies or to DNS", name, slice.Name)
				}
			}
			for _, verdict := range decision.Verdicts() {
				reasons = append(reasons, string(verdict.Reason))
			}
			_, reachesNothing := decision.NoBackend(model.SplitAddrs("243.0.0.1"))
			if strings.Join(gets, " ") != test.gets || strings.Join(reasons, " ") != test.reasons || reachesNothing != (test.gets == "") {
				t.Errorf("%s: got %q and %q, and reaching nothing is %t", name, gets, reasons, reachesNothing)
			}
		}
	}
}
