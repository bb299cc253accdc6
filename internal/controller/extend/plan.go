package extend

import (
	"time"

	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// plan is what should stand behind one Service. It has no copies if the Service is not to be extended.
type plan struct {
	service *extended.Service
	copies  []plannedCopy
	faults  []extended.Fault
}

// plannedCopy is what the copy of one imported slice should be.
type plannedCopy struct {
	extended.Copy
	key  model.Key
	from *imported.Slice
	// goal is the stage that the traffic decision wants. Copy.Shown is the next step towards it.
	goal kube.Stage
}

func (e *Extender) plan(key model.Key) plan {
	p := plan{service: e.Local.Extended(key)}
	if p.service == nil {
		return p
	}
	imp := e.importOf(key)
	if refusal, isRefused := p.service.Refusal(imp, e.IsOn); isRefused {
		p.faults = []extended.Fault{refusal}
		return p
	}
	p.faults = p.service.Limits(imp)
	current := e.Current.SlicesOf(key)
	byKey := make(map[model.Key]*imported.Slice, len(current))
	for _, slice := range current {
		byKey[slice.Key] = slice
	}
	decision, own := p.service.Decide(imported.Outline(imp, current), e.ClusterID, e.Local.SlicesOf(key))
	for _, slice := range decision.Slices {
		planned := plannedCopy{key: extended.SliceKey(slice.Key), from: byKey[slice.Key], goal: kube.NotServing}
		planned.Ports, planned.DropsFailing = slice.Ports, own.Ready[slice.Family] > 0
		if ports, isAdded := decision.Ports(slice); isAdded {
			planned.Ports, planned.goal = ports, kube.Routed
		} else if decision.MayLinger(slice) {
			planned.goal = kube.Terminating
		}
		p.copies = append(p.copies, planned)
	}
	return p
}

// advance sets the stage that each copy should show now. It returns how long until a stage must move on, or 0 if none must.
func (p plan) advance(existing []*addedSlice) time.Duration {
	byKey := make(map[model.Key]*addedSlice, len(existing))
	for _, slice := range existing {
		byKey[slice.Key] = slice
	}
	transitions := make([]kube.Transition, len(p.copies))
	for n, planned := range p.copies {
		ready := planned.from.Ready
		if planned.DropsFailing {
			ready -= len(planned.from.Failing.Addrs) - planned.from.Failing.CountUnready()
		}
		transitions[n] = kube.Transition{Family: planned.from.Family, Ports: planned.Ports, Goal: planned.goal, Ready: ready > 0}
		if slice := byKey[planned.key]; slice != nil {
			transitions[n].Exists, transitions[n].Shown, transitions[n].ShownReady = true, slice.shown, slice.isReady
		}
	}
	shown, wait := kube.Advance(transitions, time.Now())
	for n := range p.copies {
		p.copies[n].Shown = shown[n]
	}
	return wait
}
