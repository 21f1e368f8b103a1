//! The messages of the Remote Execution API v2, and of the Google APIs that it uses, with the fields that we need.
//!
//! Names and numbers are those of the specification. The bindings on crates.io are not used, since they turn on
//! tonic's server, and with it a web framework that nothing here runs.

/// The number of SHA-256 among the digest functions.
pub(crate) const SHA256: i32 = 1;

macro_rules! messages {
    ($($(#[$note:meta])* $name:ident { $($tag:tt => $field:ident: $type:ty [$($kind:tt)+],)+ })+) => {$(
        $(#[$note])*
        #[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
        pub(crate) struct $name {
            $(#[prost($($kind)+, tag = $tag)] pub(crate) $field: $type,)+
        }
    )+};
}

messages! {
    Digest { 1 => hash: String [string], 2 => size_bytes: i64 [int64], }
    Action {
        1 => command_digest: Option<Digest> [message],
        2 => input_root_digest: Option<Digest> [message],
        6 => timeout: Option<Duration> [message],
        7 => do_not_cache: bool [bool],
        10 => platform: Option<Platform> [message],
    }
    /// Servers older than version 2.2 read `output_files` here, and later ones `output_paths`.
    Command {
        1 => arguments: Vec<String> [string, repeated],
        2 => environment_variables: Vec<Property> [message, repeated],
        3 => output_files: Vec<String> [string, repeated],
        5 => platform: Option<Platform> [message],
        7 => output_paths: Vec<String> [string, repeated],
    }
    Platform { 1 => properties: Vec<Property> [message, repeated], }
    /// A platform property or an environment variable. The two are encoded alike.
    Property { 1 => name: String [string], 2 => value: String [string], }
    Directory {
        1 => files: Vec<Node> [message, repeated],
        2 => directories: Vec<Node> [message, repeated],
        3 => symlinks: Vec<SymlinkNode> [message, repeated],
    }
    /// A `FileNode`, or a `DirectoryNode`, which is never executable.
    Node { 1 => name: String [string], 2 => digest: Option<Digest> [message], 4 => is_executable: bool [bool], }
    SymlinkNode { 1 => name: String [string], 2 => target: String [string], }
    ActionResult {
        2 => output_files: Vec<OutputFile> [message, repeated],
        4 => exit_code: i32 [int32],
        7 => stderr_raw: Vec<u8> [bytes],
        8 => stderr_digest: Option<Digest> [message],
    }
    OutputFile {
        1 => path: String [string],
        2 => digest: Option<Digest> [message],
        5 => contents: Vec<u8> [bytes],
    }
    ExecuteRequest {
        1 => instance_name: String [string],
        3 => skip_cache_lookup: bool [bool],
        6 => action_digest: Option<Digest> [message],
        11 => inline_stderr: bool [bool],
        12 => inline_output_files: Vec<String> [string, repeated],
    }
    WaitExecutionRequest { 1 => name: String [string], }
    ExecuteResponse { 1 => result: Option<ActionResult> [message], 3 => status: Option<Status> [message], }
    GetActionResultRequest {
        1 => instance_name: String [string],
        2 => action_digest: Option<Digest> [message],
        5 => inline_output_files: Vec<String> [string, repeated],
    }
    UpdateActionResultRequest {
        1 => instance_name: String [string],
        2 => action_digest: Option<Digest> [message],
        3 => action_result: Option<ActionResult> [message],
    }
    FindMissingBlobsRequest {
        1 => instance_name: String [string],
        2 => blob_digests: Vec<Digest> [message, repeated],
    }
    FindMissingBlobsResponse { 2 => missing_blob_digests: Vec<Digest> [message, repeated], }
    BatchUpdateBlobsRequest {
        1 => instance_name: String [string],
        2 => requests: Vec<Blob> [message, repeated],
    }
    BatchUpdateBlobsResponse { 1 => responses: Vec<UpdatedBlob> [message, repeated], }
    UpdatedBlob { 2 => status: Option<Status> [message], }
    BatchReadBlobsRequest {
        1 => instance_name: String [string],
        2 => digests: Vec<Digest> [message, repeated],
    }
    BatchReadBlobsResponse { 1 => responses: Vec<Blob> [message, repeated], }
    /// One blob of a batch, on its way up or down. Only a download has a status.
    Blob {
        1 => digest: Option<Digest> [message],
        2 => data: Vec<u8> [bytes],
        3 => status: Option<Status> [message],
    }
    GetCapabilitiesRequest { 1 => instance_name: String [string], }
    ServerCapabilities {
        1 => cache_capabilities: Option<CacheCapabilities> [message],
        2 => execution_capabilities: Option<ExecutionCapabilities> [message],
    }
    CacheCapabilities {
        1 => digest_functions: Vec<i32> [int32, repeated],
        4 => max_batch_total_size_bytes: i64 [int64],
    }
    ExecutionCapabilities {
        1 => digest_function: i32 [int32],
        2 => exec_enabled: bool [bool],
        5 => digest_functions: Vec<i32> [int32, repeated],
    }
    ReadRequest { 1 => resource_name: String [string], }
    ReadResponse { 10 => data: Vec<u8> [bytes], }
    WriteRequest {
        1 => resource_name: String [string],
        2 => write_offset: i64 [int64],
        3 => finish_write: bool [bool],
        10 => data: Vec<u8> [bytes],
    }
    WriteResponse { 1 => committed_size: i64 [int64], }
    Operation {
        1 => name: String [string],
        3 => done: bool [bool],
        4 => error: Option<Status> [message],
        5 => response: Option<Any> [message],
    }
    CancelOperationRequest { 1 => name: String [string], }
    Status { 1 => code: i32 [int32], 2 => message: String [string], }
    Any { 2 => value: Vec<u8> [bytes], }
    Duration { 1 => seconds: i64 [int64], }
}

/// A request, which knows the method that takes it and what that answers.
pub(crate) trait Method: prost::Message + 'static {
    const PATH: &'static str;
    type Answer: prost::Message + Default + 'static;
}

macro_rules! methods {
    ($package:literal: $($request:ty => $method:literal, $answer:ty;)+) => {$(
        impl Method for $request {
            const PATH: &'static str = concat!("/", $package, ".", $method);
            type Answer = $answer;
        }
    )+};
}

methods! { "build.bazel.remote.execution.v2":
    GetCapabilitiesRequest => "Capabilities/GetCapabilities", ServerCapabilities;
    GetActionResultRequest => "ActionCache/GetActionResult", ActionResult;
    UpdateActionResultRequest => "ActionCache/UpdateActionResult", ActionResult;
    FindMissingBlobsRequest => "ContentAddressableStorage/FindMissingBlobs", FindMissingBlobsResponse;
    BatchUpdateBlobsRequest => "ContentAddressableStorage/BatchUpdateBlobs", BatchUpdateBlobsResponse;
    BatchReadBlobsRequest => "ContentAddressableStorage/BatchReadBlobs", BatchReadBlobsResponse;
    ExecuteRequest => "Execution/Execute", Operation;
    WaitExecutionRequest => "Execution/WaitExecution", Operation;
}

methods! { "google":
    ReadRequest => "bytestream.ByteStream/Read", ReadResponse;
    WriteRequest => "bytestream.ByteStream/Write", WriteResponse;
    CancelOperationRequest => "longrunning.Operations/CancelOperation", ();
}
