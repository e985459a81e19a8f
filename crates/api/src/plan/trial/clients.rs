//! Sends a load to a server as its clients did, and times the replies as they would.

use std::io::{BufRead, BufReader};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use tokenroof_analysis::plan::trial::{Load, Sample, Waits, made_up_text};
use tokenroof_llama::server::{self, COMPLETION_PATH, Piece, TOKENIZE_PATH, Timings};

use crate::server::Client;

/// A client that waits for its turn sees within this time that the server has gone.
const NAP: Duration = Duration::from_millis(100);

/// Times are in seconds.
#[derive(Default)]
struct Reply {
    tokens: Vec<u32>,
    first_token: f64,
    longest_gap: f64,
    whole: f64,
    timings: Timings,
}

/// The error says why a request failed.
pub(super) fn send(client: &Client, load: &Load, has_ended: &AtomicBool) -> Result<Sample, String> {
    let texts = (0..)
        .zip(&load.orders)
        .map(|(seed, order)| tokens(client, seed, order.prompt_tokens()));
    let texts = texts.collect::<Result<Vec<_>, _>>()?;
    let prompts = Vec::from_iter(texts.iter().map(|_| OnceLock::<Vec<u32>>::new()));
    let replies = Vec::from_iter(
        texts
            .iter()
            .map(|_| OnceLock::<Result<Reply, String>>::new()),
    );
    let ask = |index: usize| {
        let (order, mut prompt) = (load.orders[index], Vec::new());
        if let Some((source, len)) = order.shared {
            prompt.clone_from(prompts[source].wait());
            // A chat's next turn holds the reply to its last, and cannot be sent before it.
            if len as usize > prompt.len() {
                prompt.extend(
                    replies[source]
                        .wait()
                        .iter()
                        .flat_map(|reply| &reply.tokens),
                );
            }
            prompt.truncate(len as usize);
        }
        prompt.extend(texts[index].iter().take(texts[index].len() - prompt.len()));
        complete(
            client,
            prompts[index].get_or_init(|| prompt),
            order.reply_tokens,
        )
    };
    let start = Instant::now();
    thread::scope(|scope| {
        for (index, (order, reply)) in load.orders.iter().zip(&replies).enumerate() {
            while let Some(left) = Duration::from_nanos(order.time_ns).checked_sub(start.elapsed())
                && !has_ended.load(Ordering::Relaxed)
            {
                thread::sleep(left.min(NAP));
            }
            let ask = &ask;
            scope.spawn(move || drop(reply.set(ask(index))));
        }
    });
    let replies = replies.into_iter().filter_map(OnceLock::into_inner);
    Ok(sample(&replies.collect::<Result<Vec<_>, _>>()?))
}

fn tokens(client: &Client, seed: u64, count: u64) -> Result<Vec<u32>, String> {
    let answer = client.post(
        TOKENIZE_PATH,
        &server::tokenizing(&made_up_text(seed, count)),
    );
    let answer = answer.and_then(|mut body| Ok(body.with_config().read_to_string()?));
    let piece = Piece::parse(&answer.map_err(|error| error.to_string())?).transpose()?;
    let tokens = piece.unwrap_or_default().tokens;
    let enough = tokens.get(..count as usize).map(<[u32]>::to_vec);
    enough.ok_or_else(|| "the server did not tokenise a text".to_owned())
}

fn complete(client: &Client, prompt: &[u32], tokens: u64) -> Result<Reply, String> {
    let (request, start, mut reply) = (
        server::completing(prompt, tokens),
        Instant::now(),
        Reply::default(),
    );
    let stream = client
        .post(COMPLETION_PATH, &request)
        .map_err(|error| error.to_string())?;
    for line in BufReader::new(stream.into_reader()).lines() {
        let Some(piece) = Piece::parse(&line.map_err(|error| error.to_string())?).transpose()?
        else {
            continue;
        };
        let now = start.elapsed().as_secs_f64();
        match reply.whole > 0.0 {
            true => reply.longest_gap = reply.longest_gap.max(now - reply.whole),
            false => reply.first_token = now,
        }
        (reply.whole, reply.timings) = (now, piece.timings);
        if piece.stop {
            // A slot that is too small ends a reply early, and so would seem fast.
            let is_whole = piece.timings.predicted_n >= tokens as f64;
            return is_whole
                .then_some(reply)
                .ok_or_else(|| "its reply was cut short; raise -c".to_owned());
        }
        reply.tokens.extend(piece.tokens);
    }
    Err("its reply broke off".to_owned())
}

fn sample(replies: &[Reply]) -> Sample {
    let total = |of: fn(&Reply) -> f64| replies.iter().map(of).sum::<f64>();
    let mean = |of| total(of) / replies.len() as f64;
    let acceptance = total(|it| it.timings.draft_n_accepted) / total(|it| it.timings.draft_n);
    Sample {
        prompt_tokens: total(|it| it.timings.prompt_n),
        prompt_seconds: total(|it| it.timings.prompt_ms) / 1e3,
        generated_tokens: total(|it| it.timings.predicted_n),
        generate_seconds: total(|it| it.timings.predicted_ms) / 1e3,
        waits: Some(Waits {
            first_token_seconds: mean(|it| it.first_token),
            longest_gap_seconds: mean(|it| it.longest_gap),
            longest_silence_seconds: mean(|it| it.first_token.max(it.longest_gap)),
            whole_seconds: mean(|it| it.whole),
            acceptance: acceptance.is_finite().then_some(acceptance),
        }),
    }
}
