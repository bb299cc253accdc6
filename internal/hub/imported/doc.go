// Package imported is the format of the ServiceImports and EndpointSlices that the controller makes in a member.
//
// The controller writes them, and the commands read and remove them. Each object records which exports it came from, so
// the cluster's own objects are enough to rebuild an import while the hub is down or empty. The package makes no requests.
package imported
