// Package routing is the status that the allocator publishes with each import that it routes or should route.
// The status says which addresses lead to which derived Service, which members' states that Service's slices follow, and what is wrong.
//
// The allocator is its only writer, and keeps it in the import's annotation [marks.Routing]. It keeps to these rules:
//
//   - It writes the status after the Services and slices that it describes, with a resourceVersion precondition on the import.
//   - Before it gives a drained member traffic again, it lists that member as lagging, so the old status cannot confirm a new drain.
//   - The status does not depend on which pods are ready, so a pod's change causes no write. A change of the members' states causes one.
//   - A change is published about half a second after it is made, unless the import is being patched anyway.
//   - It removes the status when it stops routing the import. An import with neither an address nor a Service has none.
//
// Readers need nothing else of the allocator's: no Service, no copy of a slice, and no setting.
//
// # The controller
//
// A drain or an undrain has reached kube-proxy once [Reflects] is true for every import that the member has a part in.
// Ask only after the import's own annotation [marks.Members] shows the state that you are waiting for:
//
//	lags := shown != wanted || !routing.Reflects(&imp.ServiceImport, member)
//
// Reflects is true for an import that no derived Service routes. It stays false while the allocator is down or its writes are refused.
//
// # The commands
//
// [Status.Judge] gives the state to show, with its cause and its fix:
//
//	install := routing.Install{Route: settings.Route, Pool: settings.Pool, Down: noReplicaHoldsTheLease}
//	report := routing.Parse(imp.Annotations[marks.Routing]).Judge(service, install, decision.NoBackend)
//
// The last argument is the method of the import's traffic.Decision, since readiness is read from the imported slices and not from here.
// The report's State is "" for an import that is not ours to route. It is OutOfDate whenever the status cannot be trusted: when the
// allocator is down, has yet to publish one, or has yet to follow the members' states. Reports whose Reason is [ReasonAllocatorDown]
// have one cause. So do those that have a Quota and the same Message, which reads "the ResourceQuota NS/NAME allows no more than N of R".
//
// [Install.Addrs] lists the addresses that should be routed. [Status.Unweighted] says why a weighted cluster has no address of its own,
// and [Cause.Report] words that with its fix. An import's slices have all been copied if its status is Routed and nothing is Lagging.
package routing
