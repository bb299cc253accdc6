package diagnose

import (
	"context"
	"errors"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/replica"
)

// checkReplicas asks the pods on a query's way, unless the objects have already shown why they would not answer.
func (d *diagnosis) checkReplicas(ctx context.Context) error {
	if d.Installs.Serving() == nil || slices.ContainsFunc(d.findings, func(f Finding) bool { return f.Severity == SeverityProblem }) {
		return nil
	}
	for _, hop := range d.Installs.OnTheWay() {
		if hop.Loaded == nil { // which has been reported
			continue
		}
		roll := replica.CallRoll(ctx, d.Target, hop, d.Settings.Zones, d.Installs.Shortcut())
		if err := d.judgeRoll(roll); err != nil || len(roll.Failing) > 0 { // the next hop may only pass this one's replies on
			return err
		}
	}
	return nil
}

func (d *diagnosis) judgeRoll(roll replica.Roll) error {
	const fromPod = "run `kubectl clusterset verify --from-pod`"
	if len(roll.Failing) > 0 {
		fix := "after a recent change, `kubectl clusterset enable` waits for it; else read that pod's log, and check its way to the plugin"
		if !roll.Hop.Reloads() {
			fix = "restart its pods, one at a time"
		}
		d.problem(fix, "%s has the rule, but the zone is not answered by %s", roll.Hop, replica.Summary(roll.Failing))
	}
	if len(roll.Unasked) > 0 {
		d.unknown(fromPod, "whether the rule in %s is in use is not known for %s", roll.Hop, replica.Summary(roll.Unasked))
	}
	switch {
	case errors.Is(roll.Err, replica.ErrNoPods):
	case errors.Is(roll.Err, replica.ErrNotLoopback): // no access and no second try would change that
		d.note(fromPod, "only the text of %s was checked, as %v", roll.Hop, roll.Err)
	default:
		return roll.Err
	}
	return nil
}
