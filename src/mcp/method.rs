//! The methods of every revision, and of the Tasks extension.

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Method {
            $($variant,)*
            /// Any other name, and the method of a reply.
            Unknown,
        }

        impl Method {
            pub const KNOWN: &[Self] = &[$(Self::$variant),*];

            #[inline]
            pub fn from_name(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "unknown",
                }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    ListTools = "tools/list",
    Initialize = "initialize",
    Discover = "server/discover",
    Ping = "ping",
    ListPrompts = "prompts/list",
    GetPrompt = "prompts/get",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    ReadResource = "resources/read",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    Listen = "subscriptions/listen",
    Complete = "completion/complete",
    SetLevel = "logging/setLevel",
    GetTask = "tasks/get",
    TaskResult = "tasks/result",
    ListTasks = "tasks/list",
    CancelTask = "tasks/cancel",
    UpdateTask = "tasks/update",
    CreateMessage = "sampling/createMessage",
    Elicit = "elicitation/create",
    ListRoots = "roots/list",
    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    Log = "notifications/message",
    ToolsChanged = "notifications/tools/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    RootsChanged = "notifications/roots/list_changed",
    ElicitationComplete = "notifications/elicitation/complete",
    Acknowledged = "notifications/subscriptions/acknowledged",
    TaskStatus = "notifications/tasks/status",
    TaskChanged = "notifications/tasks",
}

impl Method {
    #[inline]
    pub fn is_notification(self) -> bool {
        self.name().starts_with("notifications/")
    }

    /// Whether only a server may send it.
    pub fn is_from_server(self) -> bool {
        use Method::*;
        matches!(
            self,
            CreateMessage
                | Elicit
                | ListRoots
                | Log
                | ResourceUpdated
                | ElicitationComplete
                | Acknowledged
        ) || matches!(self, ToolsChanged | PromptsChanged | ResourcesChanged | TaskChanged)
    }

    /// Whether only a client may send it.
    pub fn is_from_client(self) -> bool {
        use Method::*;
        let either = matches!(self, Ping | Cancelled | Progress | TaskStatus | Unknown)
            || self.is_about_tasks();
        !either && !self.is_from_server()
    }

    pub fn is_about_tasks(self) -> bool {
        self.name().starts_with("tasks/")
    }

    /// The member of the result that holds a page of a list.
    pub fn list_member(self) -> Option<&'static str> {
        match self {
            Self::ListTools => Some("tools"),
            Self::ListPrompts => Some("prompts"),
            Self::ListResources => Some("resources"),
            Self::ListTemplates => Some("resourceTemplates"),
            Self::ListTasks => Some("tasks"),
            _ => None,
        }
    }

    /// The parameter that says what the request is about, which `Mcp-Name` mirrors.
    pub(super) fn subject_member(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource => Some("uri"),
            Self::GetTask | Self::UpdateTask | Self::CancelTask => Some("taskId"),
            _ => None,
        }
    }

    /// Whether its result may be `input_required`.
    pub fn may_need_input(self) -> bool {
        matches!(self, Self::CallTool | Self::GetPrompt | Self::ReadResource)
    }

    /// Whether its complete result carries `ttlMs` and `cacheScope`.
    pub fn has_cache_hints(self) -> bool {
        use Method::*;
        matches!(
            self,
            Discover | ListTools | ListPrompts | ListResources | ListTemplates | ReadResource
        )
    }

    /// The capability that a client declares to be sent this request.
    pub fn client_capability(self) -> Option<&'static str> {
        match self {
            Self::CreateMessage => Some("sampling"),
            Self::Elicit => Some("elicitation"),
            Self::ListRoots => Some("roots"),
            _ => None,
        }
    }
}
