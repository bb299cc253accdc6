// Package derived puts a Service and copies of the imported slices behind an import, so that kube-proxy routes its addresses.
// With `allocate service` those are the Service's ClusterIPs. With `route` they are a pool's, and appear in its load-balancer status.
// An import with weights also gets one Service for each of its source clusters, and DNS chooses among their addresses.
//
// A sync keeps to this order, so that no client is sent where nothing answers:
//
//   - A Service and a first batch of its copies are written before the import names the Service.
//   - A copy that takes traffic over is written before the copy that loses it.
//   - The routing status is written after what it describes. The package routing says what its readers rely on.
//   - The import stops naming a Service before that is deleted.
//
// Every update and deletion has a resourceVersion precondition, so two leaders at once only waste work.
package derived
