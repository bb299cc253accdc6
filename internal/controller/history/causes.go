package history

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/model"
)

// isSameState tells the two kinds of drain apart, since either may begin while the other holds.
func isSameState(a, b hub.Health) bool {
	return a.State() == b.State() && a.Drain.Drained == b.Drain.Drained && a.DrainedHere == b.DrainedHere
}

// change is all that is known of one change of a member's state.
type change struct {
	before, now hub.Health
	// orderHere is the latest order that holds only for this cluster's clients.
	orderHere hub.Drain
	probe     clusterstate.Probe
	// timeout is how long a member may go without renewing its Lease.
	timeout time.Duration
}

// causes names each fact that has changed, in clauses of which the member is the subject.
func (c change) causes() string {
	var causes []string
	if c.now.Drain.Drained != c.before.Drain.Drained {
		causes = append(causes, "it was "+clusterstate.Order{Drain: c.now.Drain}.Describe())
	}
	if c.now.DrainedHere != c.before.DrainedHere {
		causes = append(causes, "it was "+clusterstate.Order{Drain: c.orderHere, Here: true}.Describe())
	}
	if c.now.Silent && !c.before.Silent {
		causes = append(causes, fmt.Sprintf("it has not renewed its Lease on the hub for %s", c.timeout))
	} else if c.before.Silent && !c.now.Silent {
		causes = append(causes, "it renews its Lease on the hub again")
	}
	switch c.now.Reach {
	case c.before.Reach:
	case model.Unreachable:
		causes = append(causes, "it has stopped answering probes ("+cmp.Or(c.probe.Failure, "no reply")+")")
	case model.Reachable:
		causes = append(causes, "it answers probes")
	default:
		causes = append(causes, "it cannot be probed")
	}
	return strings.Join(causes, "; ")
}
