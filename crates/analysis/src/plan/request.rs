//! The command and the settings that a plan starts from.

use std::path::Path;

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_cache::USUAL_CONTEXT;
use tokenroof_llama::program;
use tokenroof_llama::redact::file_name;
use tokenroof_llama::session::Session;

use super::{Context, Error, Options, Subject};

/// With the model in it, and what it calls the model.
pub(super) fn command<'a>(subject: &'a Subject, options: &'a Options) -> (CommandLine, &'a str) {
    let traced = subject.traced.as_ref().map(|traced| traced.command.clone());
    let mut command = options.command.clone().or(traced).unwrap_or_default();
    if command.words.is_empty() {
        command.words.push(program::USUAL.to_owned());
    }
    let own = subject
        .model
        .files
        .first()
        .map_or("MODEL", |file| &file.path);
    let path = options.model_path.as_deref().unwrap_or(own);
    // A traced path may be relative to a wrapper's folder, or the file may have moved.
    let has_moved = options.command.is_none() && Path::new(path).is_absolute();
    // llama.cpp's `-m` takes no URL.
    let model = if path.contains("://") {
        file_name(path)
    } else {
        path
    };
    if options.replaces_model {
        command = command.without(&[Knob::RemoteModel, Knob::RemoteFile]);
    }
    command.name_model(model, has_moved || options.replaces_model);
    if let Some(gpus) = &options.gpus {
        command = command.for_gpus(gpus.len());
    }
    (command, model)
}

/// The options come first, then the command, then the trace.
pub(super) fn session(
    subject: &Subject,
    options: &Options,
    command: &CommandLine,
) -> Result<Session, Error> {
    let traced = subject.traced.as_ref().map(|traced| traced.session);
    let types = options.kv_types.or(command.kv_types());
    let types = types
        .or(traced.map(|it| it.cache.types))
        .unwrap_or_default();
    let mut session = Session::of(command, 0, types);
    if let Some(traced) = traced {
        let is_decided = command.mentions(Knob::FlashAttention) || command.lacks_flash_attention();
        let flash_attention = match options.command.is_some() && is_decided {
            true => session.cache.flash_attention,
            false => traced.cache.flash_attention || types.need_flash_attention(),
        };
        session = if options.command.is_some() {
            session
        } else {
            traced
        };
        (session.cache.types, session.cache.flash_attention) = (types, flash_attention);
    }
    if let Some(layout) = &subject.layout {
        session.cache.flash_attention &= layout.has_flash_attention();
    }
    let usual = USUAL_CONTEXT.min(subject.trained_context().unwrap_or(u64::MAX));
    let lacking = || {
        subject
            .shape
            .as_ref()
            .map_or(Error::NeedsModel, |_| Error::UnknownCache)
    };
    session.cache.context = match options.context {
        Some(Context::Tokens(tokens)) => tokens,
        Some(Context::Longest) if subject.layout.is_none() => return Err(lacking()),
        Some(Context::Longest) => {
            let trained = subject.trained_context().ok_or(Error::NoTrainedContext)?;
            trained
                .saturating_mul(session.streams())
                .min(u32::MAX.into())
        }
        None => command
            .context()
            .filter(|_| options.command.is_some())
            .or(traced.map(|it| it.cache.context))
            .unwrap_or(usual),
    };
    if subject
        .layout
        .as_ref()
        .is_some_and(|layout| !layout.takes(types))
    {
        return Err(Error::RefusedKvTypes(types));
    } else if command.dialect == Dialect::Ollama && types.key_type != types.value_type {
        return Err(Error::OllamaKvTypes);
    }
    let has_traced_cache = subject
        .traced
        .as_ref()
        .is_some_and(|it| it.cache.bytes() > 0);
    let is_retyped = traced.is_some_and(|traced| traced.cache.types != types);
    match subject.cache(&session.cache) {
        None if is_retyped || has_traced_cache && traced.is_some_and(|it| it.cache.context > 0) => {
            Err(lacking())
        }
        _ => Ok(session),
    }
}
