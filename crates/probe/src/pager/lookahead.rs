//! What to read while the disk would be idle.

use super::keeper::Keeper;
use super::needs::Experts;
use crate::host::cpu::Cpu;
use crate::host::ggml::Tensor;
use crate::records::Address;

/// With this many choices for each expert, a step is taken to need them all.
const CHOICES_FOR_ALL: u32 = 4;

fn needs_all(experts: Experts, tokens: u32) -> bool {
    tokens * experts.per_token >= CHOICES_FOR_ALL * experts.count
}

impl Keeper {
    fn experts_of(&self, weight: Address) -> Option<Experts> {
        self.catalogue.weights.get(&weight)?.weight.experts()
    }

    /// Every item of a router's weights, in the order of their use.
    fn all_items(&self, router: Option<Address>) -> Vec<u32> {
        let router = router.and_then(|router| self.catalogue.routers.get(&router));
        let weights = router.into_iter().flat_map(|router| &router.weights);
        weights.flat_map(|&it| self.catalogue.items(it)).collect()
    }

    /// `node` is the first product of `router`'s experts.
    pub(super) fn look_ahead(
        &mut self,
        cpu: &'static Cpu,
        router: Address,
        node: &Tensor,
    ) -> Option<()> {
        let routers = &self.catalogue.routers;
        let (own, tokens) = (routers.get(&router)?, node.dims[2] as u32);
        let next = own.next?;
        if needs_all(self.experts_of(next)?, tokens) {
            self.guess(&self.all_items(Some(next)), true);
            return Some(());
        }
        (self.missed_in_last_step || self.homes.missed_bytes > 0).then_some(())?;
        let ranked =
            (routers.get(&next)?.forecast.as_ref()?).rank(cpu, own.forecast.as_ref()?, node);
        let weights = routers[&next].weights.iter();
        let tensors: Vec<_> = weights.map(|&it| self.catalogue.items(it)).collect();
        let items =
            |expert: u32| (tensors.iter()).filter_map(move |it| it.clone().nth(expert as usize));
        let mut forecast = self.catalogue.routers.get_mut(&next)?.forecast.take()?;
        let likely = forecast.choose(&ranked, |it| items(it).any(|item| !self.is_resident(item)));
        self.catalogue.routers.get_mut(&next)?.forecast = Some(forecast);
        let likely: Vec<_> = likely.into_iter().flat_map(items).collect();
        self.guess(&likely, false);
        Some(())
    }

    /// A GPU takes a prompt's experts in the order of the file. `item` is the last that it asked for.
    pub(super) fn look_past(&mut self, weight: Address, item: u32, tokens: u32) -> Option<()> {
        let experts = self.experts_of(weight)?;
        let mut likely = Vec::new();
        if needs_all(experts, tokens) {
            let own = self.all_items(Some(experts.router)).into_iter();
            likely.extend(own.skip_while(|&other| other != item).skip(1));
            likely.extend(self.all_items(self.catalogue.routers.get(&experts.router)?.next));
        }
        self.guess(&likely, true);
        Some(())
    }
}
