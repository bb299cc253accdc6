package derived

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/clusterset/clusterset/allocator/internal/assignee"
	"github.com/clusterset/clusterset/allocator/internal/outcome"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/model/routing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// statusDelay is how long an import's routing must differ from its status before that is patched. The patch then takes its turn
// at the lowest priority, behind the other services' copies in a failover, and a failure that one retry mends costs no patch at all.
const statusDelay = 500 * time.Millisecond

// syncResult is what one sync has done about an import's Service and copies.
type syncResult struct {
	// addrs are the import's addresses that its Service now routes.
	addrs []netip.Addr
	ports []port
	// unrouted says why some other address is not routed.
	unrouted error
	// outOfDate says why the Service could not be corrected, or its copies could not be written.
	outOfDate error
	// unweighted says why a weighted cluster's Service or copies could not be kept.
	unweighted error
}

func (r syncResult) err() error { return errors.Join(r.unrouted, r.outOfDate, r.unweighted) }

// statusOf describes the routing of an import that has a Service.
func (d *deriver) statusOf(imp *assignee.Assignee, result syncResult) routing.Status {
	published := routing.Parse(imp.Import.Routing)
	status := routing.Status{
		State: routing.Routed, Service: d.serviceName(imp.Key, ""), Addrs: result.addrs, Members: imp.Import.Members,
		Unweighted: causeOf(imp.Key, result.unweighted),
	}
	refusal := causeOf(imp.Key, result.outOfDate)
	// Copies that follow their pods are always a moment behind. That is left out, or each pod's change would cost a patch.
	caughtUp := published.Service != "" && len(published.Lagging) == 0 && maps.Equal(published.Members, status.Members)
	if !caughtUp || refusal.Reason != "" || status.Unweighted.Reason != "" {
		status.Lagging = d.laggingMembers(imp, result.ports)
	}
	switch unrouted := causeOf(imp.Key, result.unrouted); {
	case unrouted.Reason != "":
		status.State, status.Cause = routing.NotRouted, unrouted
	case imp.Import.Traffic.NodeOnly && d.ClusterID == "":
		status.State = routing.NoBackend
		status.Cause = routing.Cause{
			Reason: routing.ReasonLocalWithoutID, Message: "it has internalTrafficPolicy Local, and no endpoint is known to be local",
		}
	case refusal.Reason == "" || (refusal.Quota != "" && len(status.Lagging) == 0):
		// The copies that a quota has refused are those of slices that get no traffic.
	case len(status.Lagging) > 0 && !slices.ContainsFunc(d.copiesBehind(imp.Key, ""), (*sliceCopy).isReady):
		status.State, status.Cause = routing.NoBackend, refusal
	default:
		status.State, status.Cause = routing.OutOfDate, refusal
	}
	return status
}

// laggingMembers lists the members whose copies, behind any of an import's Services, differ from the traffic decision.
func (d *deriver) laggingMembers(imp *assignee.Assignee, ports []port) []string {
	lagging := d.copySetFor(imp, "", ports).laggingMembers()
	for cluster := range d.weightedServices(imp.Key) {
		lagging = lagging.Union(d.copySetFor(imp, cluster, ports).laggingMembers())
	}
	return sets.List(lagging)
}

// quotaRefusal matches the API server's message, which is the only place where it names the quota.
var quotaRefusal = regexp.MustCompile(`exceeded quota: ([^,]+), .*limited: ([^=]+)=([^,\s]+)`)

// causeOf returns the first of a sync's errors that a user should hear of, or the zero Cause.
// The API server's own words are left to the Event, since they may differ at each try and every change costs a patch.
func causeOf(imp model.Key, err error) routing.Cause {
	for _, one := range reconcile.Split(err) {
		quota := quotaRefusal.FindStringSubmatch(one.Error())
		switch {
		case quota != nil:
			message := fmt.Sprintf("the ResourceQuota %s/%s allows no more than %s of %s", imp.Namespace, quota[1], quota[3], quota[2])
			return routing.Cause{Reason: outcome.ReasonOverQuota, Message: message, Quota: quota[1]}
		case reconcile.ReasonOf(one) != "":
			return routing.Cause{Reason: reconcile.ReasonOf(one), Message: one.Error()}
		case !kube.Outdated(one) && !errors.Is(one, reconcile.ErrMore):
			reason := reconcile.ReasonOf(reconcile.Explain(one, outcome.ReasonFailed, ""))
			return routing.Cause{Reason: reason, Message: "the API server does not take the allocator's writes"}
		}
	}
	return routing.Cause{}
}

// statusNote returns the annotation that gives an import a status, or that removes it for the zero Status.
func statusNote(status routing.Status) map[string]*string {
	if status.State == "" {
		return map[string]*string{marks.Routing: nil}
	}
	return map[string]*string{marks.Routing: new(status.String())}
}

// publishRouted keeps the status of an import that has a Service. Other annotations, if there are any, go into the same patch at once.
func (d *deriver) publishRouted(ctx context.Context, imp *assignee.Assignee, result syncResult, others map[string]*string) error {
	status, published := d.statusOf(imp, result), routing.Parse(imp.Import.Routing)
	// If the members' states have changed and this sync has failed, the status is written now. The retry may wait behind other failures,
	// and a drain command is waiting for the status.
	mustWriteNow := !maps.Equal(published.Members, status.Members) && causeOf(imp.Key, result.err()).Reason != ""
	if d.statusIsDue(imp, status) || len(others) > 0 || published.Service == "" || mustWriteNow {
		return d.writeStatus(ctx, imp, status, others)
	}
	return nil
}

// statusIsDue reports whether an import's status has been wrong for statusDelay. If it soon will have, it asks for another sync.
func (d *deriver) statusIsDue(imp *assignee.Assignee, status routing.Status) bool {
	changed := status.String() != imp.Import.Routing
	d.statusChanged.Note(imp.Key, changed)
	return changed && !d.statusChanged.StillWaiting(imp.Key)
}

func (d *deriver) writeStatus(ctx context.Context, imp *assignee.Assignee, status routing.Status, others map[string]*string) error {
	// Another controller may keep erasing the status, or another install may keep changing it, so writes that could be repeats are spaced
	// out. A change to the members' states, or to the members that lag, is written at once.
	published := routing.Parse(imp.Import.Routing)
	mayBeRepeat := published.State == "" || (maps.Equal(published.Members, status.Members) && slices.Equal(published.Lagging, status.Lagging))
	kind := fmt.Sprint(imp.Import.UID, status.State, status.Cause.Reason, status.Unweighted.Reason)
	if pause := d.statusWrites.Pause(imp.Key, kind); mayBeRepeat && pause > 0 {
		d.Schedule.AddAfter(imp.Key, pause)
		return nil
	}
	notes := statusNote(status)
	maps.Copy(notes, others)
	if err := d.Imports.Write(ctx, imp, imp.Addrs, notes, false); err != nil {
		return err
	}
	d.statusChanged.Note(imp.Key, false)
	if mayBeRepeat {
		d.statusWrites.Note(imp.Key, kind)
	}
	return nil
}

// publishUnrouted gives an import without a Service the status that says why it has none, or no status if it needs no Service.
func (d *deriver) publishUnrouted(ctx context.Context, key model.Key, why error) error {
	imp := d.Imports.Cached(key)
	// Several installs of the plugin may share a cluster, each with its own filters. Another one may have given a status to an import that
	// this one's filters exclude.
	if imp == nil || (why == nil && imp.Policy == assignee.RestoreOnly) {
		d.statusChanged.Note(key, false)
		return nil
	}
	status := routing.Status{Cause: causeOf(key, why)}
	if status.Cause.Reason != "" {
		status.State = routing.NotRouted
	}
	if kube.Outdated(why) || !d.statusIsDue(imp, status) {
		return nil
	}
	return d.writeStatus(ctx, imp, status, nil)
}

// announceUndrain must come before a sync writes any copy. A drain command ends when the status shows the member as drained, so after an
// undrain this removes that entry and ends the sync. Otherwise a crash could leave the traffic restored and the status unchanged, and
// the member's next drain would appear to be complete at once.
func (d *deriver) announceUndrain(ctx context.Context, imp *assignee.Assignee, ports []port) error {
	status := routing.Parse(imp.Import.Routing)
	for member, before := range status.Members {
		if !before.Is(model.MemberDrained) || imp.Import.Members[member].Is(model.MemberDrained) {
			continue
		}
		status.Members, status.Lagging = imp.Import.Members, d.laggingMembers(imp, ports)
		err := d.Imports.Write(ctx, imp, imp.Addrs, statusNote(status), false)
		if kube.Refused(err) {
			// Routing does not wait for a status that cannot be written. The end of the sync reports the refusal.
			return nil
		}
		return cmp.Or(err, reconcile.ErrMore)
	}
	return nil
}
